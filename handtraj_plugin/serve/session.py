"""``handtraj serve``: the parts behind the page of one folder, apart from HTTP."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..inference.library import Library
from ..report.timelines import prediction_lanes
from .folder import Folder
from .labelling import Labelling
from .models import Models
from .playback import Player
from .proposals import Proposals
from .training import Training
from .workspace import Workspace, default_workspace


class Session:
    """The parts may be used from any thread. ``train_options`` override the config of models trained on the page."""

    def __init__(
        self,
        library: Library,
        folder: str | Path,
        *,
        work_dir: str | Path | None = None,
        device: str | None = None,
        train_options: Mapping[str, Any] | None = None,
        ask_flags: Sequence[str] = (),
        given_flags: Sequence[str] = (),
    ) -> None:
        self.library, self.folder = library, Folder(library, folder)
        self.workspace = Workspace(work_dir) if work_dir else default_workspace(self.folder.path, self.folder.contents)
        self.workspace.open_for(self.folder.path)
        self.player, self.labelling = Player(self.folder), Labelling(self.folder, self.workspace)
        self.models = Models(self.folder, self.workspace, ask_flags, given_flags)
        self.proposals = Proposals(self.folder, self.workspace)
        options = {"device": device, "cfg_options": train_options}
        self.training = Training(self.folder, self.labelling.store, self.models, options)

    def start(self) -> None:
        self.models.resume()
        self.folder.start(self._take_in_labels)

    def close(self) -> None:
        for part in (self.folder, self.training.job, self.models.switching, self.proposals.job):
            part.close()

    def status(self) -> dict[str, Any]:
        return {
            "folder": self.folder.status(),
            "labels": self.labelling.status(),
            "models": self.models.status(),
            "procedure": self.proposals.status(),
            "training": self.training.status(),
        }

    def ask(self, question: str, *, refine: bool = True) -> dict[str, Any]:
        """Fingerprints are taken first, so that a moment is never given that of a file which has replaced its own."""
        contents = self.folder.contents()
        answer, copies = self.library.ask(question, refine=refine), self.library.copies
        lanes = {video: prediction_lanes(prediction) for video, prediction in answer.by_clip.items()}
        return {
            "question": question,
            "is_final": answer.is_final,
            "found": answer.found,
            "confidence": answer.confidence,
            "source": answer.source,
            "searched": len(self.library.indexed),
            "moments": [
                {"video": video, "content": contents[video], "span": [round(start, 2), round(end, 2)], "score": score}
                | ({"copies": copies[video]} if video in copies else {})
                for video, start, end, score in answer.moments
                if video in contents
            ],
            "timelines": [
                {"content": contents.get(video), **lane["timeline"]}
                for video, lane in lanes.items()
                if "timeline" in lane
            ],
        }

    def _take_in_labels(self) -> None:
        """Labels learn their videos' fingerprints now, even if no page is opened before a video is renamed."""
        with suppress(InputError):  # ``status`` tells of it
            self.labelling.store.revision()
            self.labelling.gather()
