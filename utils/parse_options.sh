# shellcheck shell=bash disable=SC2154
# Source this to turn `--some-name VALUE` and `--some-name=VALUE` into the variable some_name, as in Kaldi.
# The variable must have a default; if `options` is set, it lists the only variables that may be changed.
# A variable that is true or false needs no value. --help calls `usage`. Other arguments stay in "$@".

while [ $# -gt 0 ]; do
  case $1 in
    -h | --help)
      usage
      exit 0
      ;;
    --)
      shift
      break
      ;;
    --*) ;;
    *) break ;;
  esac
  _option=${1%%=*}
  _name=${_option#--}
  _name=${_name//-/_}
  if [[ ! $_name =~ ^[a-z][a-z0-9_]*$ || -z ${!_name+set} || " ${options:-$_name} " != *" $_name "* ]]; then
    echo "Error: there is no option $_option; --help lists the options" >&2
    exit 1
  elif [[ $1 == *=* ]]; then
    printf -v "$_name" %s "${1#*=}"
  elif [[ ${!_name} =~ ^(true|false)$ && ${2---} == --* ]]; then
    printf -v "$_name" true
  elif [ $# -lt 2 ]; then
    echo "Error: $_option needs a value" >&2
    exit 1
  else
    printf -v "$_name" %s "$2"
    shift
  fi
  shift
done
