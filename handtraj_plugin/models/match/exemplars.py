"""A nearest-neighbour memory of training answers, as a second opinion on where a span lies."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from mmengine.dist import get_world_size
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers import Derived, Frames, blurred, coverage, masked, masked_mean, of_every_rank, project

_MAX_CAPACITY = 8192  # they are solved together, in time that grows with the cube
_MAX_SHARED = 128  # answers of a batch that a process hands to the others
_MIN_CHANGE = 1e-4  # of a unit frame: less is rounding, as in blank or frozen video
_MAX_LENGTH = 256  # steps: longer answers widen no blur


class Similarities(NamedTuple):
    """How the steps of ``N`` clips compare with ``S`` exemplars."""

    places: Tensor  # (N, T, nearest): the exemplars most like each step
    odds: Tensor  # (N, T, nearest): how many times likelier they are than by chance
    wins: Tensor  # (N, S, about T / stride): each one's chance against the others of its group


class _Solved(NamedTuple):
    probes: Tensor  # (S, video_dim): each finds what sets one exemplar's prototype apart from the others'
    questions: Tensor  # (S, text_dim)
    unit_questions: Tensor  # those as unit vectors about ``centre``
    centre: Tensor
    groups: Tensor  # (S,)
    together: Tensor  # (groups, S): 1 for a member
    blur: float  # in steps
    stride: int
    is_varied: bool  # a lone question is its own centre, and so has no cosine with any other


class Exemplars(nn.Module):
    """Holds the prototype, which is the mean frame, and the question of each recent training answer.

    A step supports a question as far as it looks like the answers to similar questions, and unlike the others. The
    network blends all of a question's answers into one direction; this keeps a single example of a rare action or
    object whole. The answers of one training clip also form a group that competes for each step:
    a moment has to be told only from what else happens in such a clip, and not from all that was ever labelled.
    Nothing here is trained by gradients, and no checkpoint holds it.

    Args:
        capacity: How many answers are kept.
        weight: Their say beside the network's.
        ridge: Of the regression that tells prototypes apart.
        frame_sharpness: The logit for one deviation of a frame's similarity to the prototypes.
        question_sharpness: The logit for a cosine of 1 between questions.
        reach_power: Their say is multiplied by the cosine with the nearest question that they hold, to this power.
        nearest: The exemplars that a step keeps.
        floor: A step is at least this many times as like an answer as by chance.
        consulted: A question reads the contests of this many exemplars, those with the nearest questions.
        win_weight: The say of those contests.
        win_floor: The least chance to win one.
        wins_per_answer: They are held at this many points in an answer of the usual length.
        unseen_negatives: Further entrants of average similarity, or a clip's only answer would win everywhere.
    """

    prototypes: Tensor
    questions: Tensor
    lengths: Tensor
    ids: Tensor
    ages: Tensor

    def __init__(
        self,
        *,
        video_dim: int,
        text_dim: int,
        capacity: int = 1024,
        weight: float = 1.0,
        ridge: float = 5.0,
        frame_sharpness: float = 1.5,
        question_sharpness: float = 8.0,
        reach_power: float = 0.0,
        nearest: int = 16,
        floor: float = 0.3,
        consulted: int = 64,
        win_weight: float = 1.5,
        win_floor: float = 0.05,
        wins_per_answer: float = 3,
        unseen_negatives: float = 1.0,
    ) -> None:
        super().__init__()
        if not (isinstance(capacity, int) and 1 <= capacity <= _MAX_CAPACITY):
            raise ValueError(f"exemplars.capacity must be a whole number from 1 to {_MAX_CAPACITY}, not {capacity!r}")
        if not (isinstance(weight, int | float) and 0 <= weight < torch.inf):
            raise ValueError(f"exemplars.weight must be a number of at least 0, not {weight!r}")
        if min(ridge, nearest, floor, consulted, win_floor, wins_per_answer, unseen_negatives) <= 0:
            raise ValueError("the exemplars' ridge, floors and counts must be above 0")
        self.weight, self.frame_sharpness, self.question_sharpness = weight, frame_sharpness, question_sharpness
        self.nearest, self.floor, self.consulted, self.reach_power = nearest, floor, consulted, reach_power
        self.win_weight, self.win_floor, self.unseen_negatives = win_weight, win_floor, unseen_negatives
        remember = partial(self.register_buffer, persistent=False)
        remember("prototypes", torch.zeros(capacity, video_dim))
        remember("questions", torch.zeros(capacity, text_dim))
        remember("lengths", torch.zeros(capacity))  # in steps
        remember("ids", torch.full((capacity,), -1))
        remember("ages", torch.zeros(capacity, dtype=torch.long))  # clips since it was seen
        self._solved = Derived(partial(_solve, ridge=ridge, wins_per_answer=wins_per_answer))

    @torch.no_grad()
    def observe(self, clips: Frames, clip_index: Tensor, spans: Tensor, questions: Tensor, ids: Tensor) -> None:
        """Remember ``B`` answers, ``spans (B, 2)`` in steps, and those of the other processes' batches."""
        frames, mask, inverse_norms = clips
        valid = mask[clip_index]
        covered = coverage(spans[:, None], valid)[1]
        lengths = covered.sum(1, keepdim=True)
        shares = (covered / lengths.clamp(min=1e-6) - valid / valid.sum(1, keepdim=True)) * (lengths > 0)
        in_each_clip = (shares * inverse_norms[clip_index]) @ masked(frames, mask)
        prototypes = in_each_clip[clip_index, torch.arange(len(spans), device=spans.device)]
        most = min(len(self.ids), _MAX_SHARED) if get_world_size() > 1 else len(self.ids)
        shared = (of_every_rank(x, most, repeat=True) for x in (prototypes, questions, lengths[:, 0], ids, clip_index))
        for batch in zip(*shared, strict=True):
            self._keep(*batch)

    def _keep(self, prototypes: Tensor, questions: Tensor, lengths: Tensor, ids: Tensor, clip_index: Tensor) -> None:
        """Each answer goes to its old place, or to that of the longest unseen. The last may be repeated."""
        is_same = ids[:, None] == self.ids
        is_known, places = is_same.max(1)
        self.ages.add_(1 + clip_index.max()).masked_fill_(is_same.any(0), 0)
        oldest = self.ages.argsort(descending=True, stable=True)
        places = torch.where(is_known, places, oldest[(~is_known).cumsum(0) - 1])
        places = places[(ids[:, None] == ids).byte().argmax(1)]
        is_cut = is_known & (lengths == 0)  # out of its clip, for this batch only
        prototypes = torch.where(is_cut[:, None], self.prototypes[places], prototypes)
        lengths = torch.where(is_cut, self.lengths[places], lengths)
        for kept, new in (
            (self.ages, clip_index),
            (self.prototypes, prototypes),
            (self.questions, questions),
            (self.lengths, lengths),
            (self.ids, ids),
        ):
            kept.index_copy_(0, places, new.to(kept.dtype))

    def compare(self, clips: Frames, steps: Tensor, probes_of: Callable[[Tensor], Tensor]) -> Similarities | None:
        """The work for ``clips`` that no question changes. None while nothing is remembered.

        The network's logits for some questions are its ``steps`` times ``probes_of(questions)``.
        """
        if (solved := self._solution()) is None:
            return None
        frames, mask, inverse_norms = clips
        likeness = masked(project(frames, solved.probes), mask) * inverse_norms[..., None]
        likeness = blurred(masked(likeness - masked_mean(likeness, mask)[:, None], mask), solved.blur)
        logits = likeness * (self.frame_sharpness * (likeness.square().mean(-1, keepdim=True) + _MIN_CHANGE**2).rsqrt())
        shares, places = logits.softmax(-1).topk(min(self.nearest, len(solved.probes)))
        odds = (shares - shares[..., -1:]) * len(solved.probes)  # so that a tie changes nothing
        logits, steps = (_thinned(masked(x, mask), solved.stride) for x in (logits, steps))
        claims = (logits + project(steps, probes_of(solved.questions))).softmax(-1)
        contested = project(claims, solved.together) + self.unseen_negatives / len(solved.probes)
        return Similarities(places, odds, (claims / contested.index_select(-1, solved.groups)).mT.contiguous())

    def forward(self, clips: Similarities, questions: Tensor, clip_index: Tensor) -> Tensor:
        """``(B, T)``: logits that a step answers each of ``questions (B, C)``."""
        solved = self._solution()
        assert solved is not None
        cosines = F.linear(F.normalize(questions - solved.centre), solved.unit_questions)
        alike = (self.question_sharpness * cosines).softmax(-1)
        likely = (_likely(clips, alike, clip_index) + self.floor).log()
        winning = (_winning(clips, alike, clip_index, self.consulted) + self.win_floor).log()
        winning = _filled(winning, solved.stride)[:, : likely.shape[1]]
        say = cosines.amax(1, keepdim=True).clamp(min=0) ** self.reach_power if solved.is_varied else 1
        return self.weight * say * (likely + self.win_weight * winning)

    def _solution(self) -> _Solved | None:
        return self._solved(self.prototypes, self.questions, self.lengths, self.ages)


def _likely(clips: Similarities, alike: Tensor, clip_index: Tensor) -> Tensor:
    """The odds of the exemplars that questions are ``alike (B, S)``, at each step."""
    places, odds = (x if len(x) == 1 else x.index_select(0, clip_index) for x in clips[:2])
    found = alike.gather(1, places.flatten(1).expand(alike.shape[0], -1)).unflatten(1, (-1, int(odds.shape[2])))
    return (found * odds).sum(-1)


def _winning(clips: Similarities, alike: Tensor, clip_index: Tensor, consulted: int) -> Tensor:
    """Their chance to win. Only the most alike are read, and a slight slope decides among equal questions."""
    count = int(alike.shape[1])
    weights, rows = (alike * torch.linspace(1, 1.1, count, device=alike.device)).topk(min(consulted, count))
    weights = F.normalize(weights - weights[:, -1:], p=1)
    wins = F.embedding(rows + count * clip_index[:, None], clips.wins.flatten(0, 1))
    return (weights[:, None] @ wins)[:, 0]


def _solve(
    prototypes: Tensor, questions: Tensor, lengths: Tensor, ages: Tensor, *, ridge: float, wins_per_answer: float
) -> _Solved | None:
    if not (is_real := prototypes.norm(dim=1) > _MIN_CHANGE).any():
        return None
    units, questions = F.normalize(prototypes[is_real].float().cpu()), questions[is_real]
    probes = torch.linalg.solve(units @ units.T + ridge * torch.eye(len(units)), units)
    probes = probes * (probes * units).sum(1, keepdim=True).rsqrt()
    length, centre = float(lengths[is_real].median().clamp(0, _MAX_LENGTH)), questions.mean(0)
    groups = ages[is_real].unique(return_inverse=True)[1]
    return _Solved(
        probes=probes.contiguous().to(prototypes),
        questions=questions,
        unit_questions=F.normalize(questions - centre),
        centre=centre,
        groups=groups,
        together=F.one_hot(groups).T.contiguous().to(prototypes),
        blur=0.5 + length / 8,  # a prototype is a mean over a whole answer
        stride=max(1, round(length / wins_per_answer)),
        is_varied=bool((questions != questions[0]).any()),
    )


def _thinned(x: Tensor, stride: int) -> Tensor:
    """The means about every ``stride``-th step, up to one past the last, for ``_filled``."""
    return blurred(F.pad(x, (0, 0, 0, stride)), 0.6 * stride, stride)


def _filled(curves: Tensor, stride: int) -> Tensor:
    """``curves (B, K)`` at every step again, on straight lines."""
    along = torch.arange(stride, device=curves.device) / stride
    return (curves[:, :-1, None] * (1 - along) + curves[:, 1:, None] * along).flatten(1)
