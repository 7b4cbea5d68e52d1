"""Ranks the files and functions that a question is about, by lexical retrieval. No language model is used.

`question` and `mentions` analyse the query. `ranking` then scores files in two stages: the first uses the index,
`path_signals` and `history` to pick a shortlist, and the second reranks that with `content_signals`. `weights` lists
every signal. Finally `excerpts` picks the lines to show.
"""
