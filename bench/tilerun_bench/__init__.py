"""``tilerun bench``: a module for each subject, whose ``run`` prints its measurements."""
