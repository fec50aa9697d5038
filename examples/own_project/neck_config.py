_base_ = [__import__("handtraj_plugin").config_path("small/handtraj")]
custom_imports = dict(imports=["own_neck"])

model = dict(neck=dict(_delete_=True, type="SumNeck"))
