"""The page's labels. A history that only grows is the record, and ``labels.csv`` is an editable view of it."""
