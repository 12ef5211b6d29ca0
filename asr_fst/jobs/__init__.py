"""What a command needs to be a job: safe outputs, shards and progress."""
