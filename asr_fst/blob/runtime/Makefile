# Builds asr-fst's recogniser from an export folder.
#
#   make                                    the program `recognize`, for this machine
#   make CC=aarch64-linux-gnu-gcc           for another
#   make asr_fst_data.c                     the graph and the network as C arrays, for firmware

# The widest vectors of this machine, unless CC names a compiler or the compiler cannot tell.
ifeq ($(origin CC),default)
NATIVE := $(shell $(CC) -march=native -E -x c /dev/null >/dev/null 2>&1 && echo -march=native)
endif
CFLAGS ?= -O3 $(NATIVE)
SOURCES = recognize.c asr_fst.c asr_fst_network.c asr_fst_recognizer.c

recognize: $(SOURCES) asr_fst.h asr_fst_audio.h asr_fst_options.h
	$(CC) -std=c99 $(CFLAGS) $(SOURCES) $(LDFLAGS) -o $@

array = echo 'const unsigned char asr_fst_$(1)_data[] = {' && od -An -v -tu1 $(2) | sed 's/ *\([0-9][0-9]*\)/\1,/g' && \
	echo '};' && echo 'const size_t asr_fst_$(1)_size = sizeof asr_fst_$(1)_data;'

asr_fst_data.c: graph.wfst network.bin
	{ echo '#include <stddef.h>' && $(call array,graph,graph.wfst) && $(call array,network,network.bin); } >$@

clean:
	rm -f recognize asr_fst_data.c

.PHONY: clean
.DELETE_ON_ERROR:
