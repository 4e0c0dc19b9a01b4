"""The pages of a state folder, which `abn-drift ui` serves and `--html` writes as one file.

`wall`, `feed` and `incident` gather what each page shows, with a `timeline` and `charts` for a feed.
`rendering` fills the templates with that. A `Site` tells them where links and pictures lead.
"""
