"""Another project's model, made of our parts and trained by a bare Runner. Arguments: scope, data root, work folder."""

import json
import sys

import torch
from mmengine.dataset import Compose
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, MODELS
from mmengine.runner import Runner

import handtraj_plugin.registry  # noqa: F401
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.structures import Prediction

scope, root, work_dir = sys.argv[1:]
if scope == "mmaction":
    from mmaction.registry import DATASETS, MODELS

    MODELS._imported = True  # mmaction2's wheel lacks a folder of mmaction.models
STEPS, STEP_SEC = 112, 16 / 30


@DATASETS.register_module()
class TheirDataset(torch.utils.data.Dataset):
    def __init__(self, pipeline):
        self.queries, self.pipeline = read_annotations(f"{root}/annotations/nlq_val.json"), Compose(pipeline)

    def __len__(self):
        return len(self.queries)

    def __getitem__(self, index):
        query = self.queries[index]
        out = self.pipeline(dict(hands_path=f"{root}/hands/{query.clip_uid}.npz", num_steps=STEPS, step_sec=STEP_SEC))
        return dict(hands=torch.tensor(out["hands"]), mask=torch.tensor(out["hands_mask"]), query=query)


@MODELS.register_module()
class TheirModel(BaseModel):
    def __init__(self, encoder, neck, head):
        super().__init__()
        self.encoder, self.neck, self.head = MODELS.build(encoder), MODELS.build(neck), MODELS.build(head)

    def forward(self, hands, mask, query, mode):
        stream = self.encoder(torch.stack(hands), torch.stack(mask))
        video, valid = torch.randn_like(stream[0]), torch.ones_like(stream[1])
        fused, _ = self.neck(video, valid, video[:, :2], valid[:, :2], {"hands": stream})
        points = self.head([fused, fused[:, ::2]], [valid, valid[:, ::2]])
        if mode == "loss":
            return self.head.loss(points, torch.tensor([one.span_sec for one in query]) / STEP_SEC)
        ids = [{key: getattr(one, key) for key in ("clip_uid", "annotation_uid", "query_idx")} for one in query]
        found = [spans * STEP_SEC for spans, _, _ in self.head.predict(points)]
        return [dict(prediction=Prediction(**one, spans_sec=spans)) for one, spans in zip(ids, found, strict=True)]


loader = dict(
    batch_size=5,
    dataset=dict(type="TheirDataset", pipeline=[dict(type="handtraj_plugin.HandLandmark")]),
    sampler=dict(type="DefaultSampler"),
)
runner = Runner(
    model=dict(
        type="TheirModel",
        encoder=dict(type="handtraj_plugin.TrajectoryEncoder", out_dim=16, width=16, hidden=16),
        neck=dict(type="handtraj_plugin.GatedTrajectoryFusion", width=16),
        head=dict(type="handtraj_plugin.SegmentHead", width=16, num_levels=2),
    ),
    work_dir=work_dir,
    default_scope=scope,
    train_dataloader=loader,
    train_cfg=dict(by_epoch=True, max_epochs=1),
    optim_wrapper=dict(optimizer=dict(type="Adam", lr=0.01)),
    val_dataloader=loader,
    val_cfg={},
    val_evaluator=dict(type="handtraj_plugin.NLQMetric", ann_file=f"{root}/annotations/nlq_val.json"),
    randomness=dict(seed=0),
    log_level="ERROR",
)
before = runner.model.encoder.projections.clone()
runner.train()
print(json.dumps(dict(learnt=not torch.equal(before, runner.model.encoder.projections), metrics=runner.val())))
