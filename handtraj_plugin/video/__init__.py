"""Finding, decoding, cutting and converting video. PyAV is imported only once it is used."""
