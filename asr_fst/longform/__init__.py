"""Long recordings and their loose texts: word times, subtitles, and utterances to train on."""
