"""What follows an alarm: its cause in words, its place, its harm, and the report. It decides nothing.

`explainer` builds an `Explanation` from the parts that `cause`, `place`, `focus`, `ranking`, `harm`,
`mix` and `effect` measure. `summary`, `plots` and `report` present it. `audit` measures a detector on
a user's own clean images.
"""
