"""Raw video and text to arrays. MediaPipe, PyAV and transformers are imported only once they are used."""
