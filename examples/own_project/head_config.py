_base_ = [__import__("handtraj_plugin").config_path("small/groundnlq")]
custom_imports = dict(imports=["own_head"])

model = dict(head=dict(_delete_=True, type="EndsHead"))
