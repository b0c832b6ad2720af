"""What a survey says of each result as it comes: a line for a person, or JSON for a program."""

from typing import Any, NamedTuple

from callosity.engine.answers import Quality, Ranking
from callosity.engine.files import printable
from callosity.survey.encounters import watched
from callosity.survey.report.exports import time_text
from callosity.survey.results import OK, Finding, Result
from callosity.survey.survey import Survey


class Line(NamedTuple):
    text: str
    is_alarm: bool


class Bulletin:
    def __init__(self, survey: Survey, result: Result) -> None:
        self._survey, self._result = survey, result
        self._facts = survey.corrections.applied(result.job.name, result.metadata)
        self._animals: list[tuple[Finding, Ranking, tuple[str, ...]]] = []
        if result.findings and result.size:
            candidates = survey.finder.ranker(survey.settings.where)(())
            rankings = candidates.in_photo(result.findings, result.size)
            for finding, ranking in zip(result.findings, rankings, strict=True):
                self._animals.append(
                    (finding, ranking, watched(ranking, survey.settings.watch_list))
                )

    def as_json(self) -> dict[str, Any]:
        result, facts = self._result, self._facts
        return {
            "photo": printable(result.job.name),
            "time": time_text(facts.time),
            "latitude": facts.latitude,
            "longitude": facts.longitude,
            "video_s": result.video_s,
            "status": result.status,
            "animals": len(result.findings) if result.status == OK else None,
            "message": result.message,
            "sha256": result.frame_checksum or result.checksum,
            "found": [
                self._survey.finder.as_json(finding, ranking) | {"watched": alerts}
                for finding, ranking, alerts in self._animals
            ],
        }

    def lines(self) -> list[Line]:
        """One for each animal."""
        return [Line(self._text(*animal), bool(animal[-1])) for animal in self._animals]

    def _text(self, finding: Finding, ranking: Ranking, alerts: tuple[str, ...]) -> str:
        result, facts = self._result, self._facts
        parts = [f"*** WATCH LIST: {', '.join(alerts)} ***"] if alerts else []
        if time := time_text(facts.time):
            parts.append(time)
        moment = "" if result.video_s is None else f" at {result.video_s:g} s"
        parts.append(printable(result.job.name) + moment)
        if finding.head or ranking.matches:
            shares = [(match.probability, match.individual) for match in ranking.matches[:1]]
            shares.append((ranking.unknown_probability, "unknown"))
            parts.append(", ".join(f"{name} {p:.0%}" for p, name in sorted(shares, reverse=True)))
        else:
            parts.append(f"score {finding.score:.2f}")
        if finding.quality is not Quality.GOOD:
            parts.append(f"({finding.quality})")
        if facts.latitude is not None:
            parts.append(f"{facts.latitude:.5f}, {facts.longitude:.5f}")
        return "  ".join(parts)
