_base_ = [__import__("handtraj_plugin").config_path("small/match")]
custom_imports = dict(imports=["own_model"])

model = dict(_delete_=True, type="DotLocalizer")  # the commands add video_dim and text_dim from the data
