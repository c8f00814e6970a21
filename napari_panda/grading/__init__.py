"""Slide + Model -> Grading: the ISUP distribution, tile scores and the Gleason rules."""
