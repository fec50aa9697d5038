"""Which clip of a data root each video is. An id, once given, stays with its video."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..fileio.clip_ids import (
    Parts,
    hashed_id,
    ids_among,
    is_end_of,
    path_parts,
    read_namesakes,
    told_apart,
    write_namesakes,
)
from ..fileio.data_root import DataRoot, stream_file
from ..video.finding import video_stem, videos_below
from ..video.origin import Origin, fingerprint, source_video


def name_clips(videos: Sequence[Path], root: DataRoot) -> dict[Path, str]:
    """Each video's ``clip_uid``. Those that share a name, here or with an earlier one, are noted in the root."""
    ids: dict[Path, str] = {}
    grown = table = read_namesakes(root.path)
    for name, namesakes in _by_name(videos).items():
        ends = {uid: end for uid, end in table.items() if video_stem(end[-1]).casefold() == name}
        found, new_ends = _name(namesakes, ends, root)
        ids, grown = ids | found, new_ends | grown
    if grown != table:
        write_namesakes(root.path, grown)
    return {video: ids[video] for video in videos}


def _name(
    videos: Sequence[Path], ends: Mapping[str, Parts], root: DataRoot
) -> tuple[dict[Path, str], dict[str, Parts]]:
    """The ids of videos that have one name, and the entries that the root's table needs for them."""
    origins = {uid: origin for uid in [*ends, *map(video_stem, videos)] if (origin := _origin(root, uid))}
    ids: dict[Path, str] = {}

    def match(pairs: Iterable[tuple[Path, str]]) -> None:
        for video, uid in pairs:
            if video not in ids and uid not in ids.values():
                ids[video] = uid

    placed = [(video, uid) for uid, origin in origins.items() for video in videos if origin.is_at(video)]
    alike = [(video, uid) for uid, one in origins.items() for video in videos if _probes(video) == one.fingerprint]
    begun = sorted(set(ends) - set(origins), key=lambda uid: (-len(ends[uid]), uid))  # named, but not yet extracted
    match([*(pair for pair in placed if pair in alike), *alike, *placed])
    match((video, uid) for uid in begun for video in videos if is_end_of(ends[uid], path_parts(video)))

    paths = {uid: path_parts(video) for video, uid in ids.items()}
    paths |= {uid: path_parts(old) for uid, one in origins.items() if uid not in paths and (old := one.last_seen())}
    paths = dict(ends) | paths
    new = [video for video in videos if video not in ids]
    if len(paths) + len(new) < 2:  # if an earlier video of unknown path has the name, `is_finished` refuses this one
        return ids | {video: video_stem(video) for video in new}, {}
    everything, new_ends = [*paths.values(), *map(path_parts, new)], {}

    def others(path: Parts) -> list[Parts]:
        return everything[: (index := everything.index(path))] + everything[index + 1 :]

    for video in new:
        uid, end = told_apart(path := path_parts(video), others(path))
        if uid in paths or uid in new_ends or _origin(root, uid):
            uid = hashed_id(str(video))
        ids[video], new_ends[uid] = uid, end
    return ids, new_ends | {uid: told_apart(path, others(path))[1] for uid, path in paths.items()}


def _by_name(videos: Iterable[Path]) -> dict[str, list[Path]]:
    named = defaultdict(list)
    for video in videos:
        named[video_stem(video).casefold()].append(video)  # many file systems ignore case
    return named


def _probes(video: Path) -> str | None:
    with suppress(InputError):  # reported when it is extracted
        return fingerprint(video)
    return None


def is_replaced(root: DataRoot, clip_uid: str, video: Path) -> bool:
    """Whether all of the clip's files were extracted from something else than ``video`` now holds."""
    origins = [origin for origin in map(Origin.in_file, _files(root, clip_uid)) if origin and origin.fingerprint]
    return bool(origins) and all(origin.fingerprint != fingerprint(video) for origin in origins)


def _origin(root: DataRoot, clip_uid: str) -> Origin | None:
    """That of a clip's hands, or else of its features."""
    return next(filter(None, map(Origin.in_file, _files(root, clip_uid))), None)


def _files(root: DataRoot, clip_uid: str) -> tuple[Path, Path]:
    return root.hands_path(clip_uid), stream_file(root.folder("video"), f"{clip_uid}.npz")


def clip_videos(root: DataRoot, clip_uids: Iterable[str]) -> dict[str, Path]:
    """The videos that the clips were extracted from, or else those in ``clips/``. Raises if one has changed since."""
    found = {uid: source_video(*_files(root, uid)) for uid in clip_uids}
    if lost := [uid for uid, video in found.items() if video is None]:
        found |= videos_in(root.folder("clips"), lost, root)
    return {uid: video for uid, video in found.items() if video}


def videos_in(folder: Path, clip_uids: Iterable[str], root: DataRoot | None = None) -> dict[str, Path]:
    """Those of the clips that have a video below the folder, by the videos' names and the ``root``'s table."""
    wanted, table = set(clip_uids), read_namesakes(root.path) if root else {}
    found: dict[str, Path] = {}
    for videos in _by_name(videos_below(folder) if folder.is_dir() else ()).values():
        try:
            ids = ids_among(map(str, videos), table)
        except InputError:  # the table knows other videos of this name
            ids = {}
            for video in videos:
                with suppress(InputError):
                    ids |= ids_among([str(video)], table)
        for video in videos:
            uid = ids.get(str(video), "")
            uid = video_stem(video) if uid not in wanted and video_stem(video) not in table else uid
            if uid in wanted and found.setdefault(uid, video).resolve() != video.resolve():
                raise InputError(f"{video} and {found[uid]} are both the clip '{uid}'; keep one of them")
    return found
