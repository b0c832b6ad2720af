"""Frames, times and positions from videos, whole or damaged."""

from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest

from callosity.engine import PhotoError
from callosity.survey.video import sample, sidecars
from support.videos import RATE, packet_places, picture, scene, subtitles, write_clip

CONTAINERS = ["mp4", "mkv", "mts", "avi"]


def sampled(path, per_second=1):
    """The frames, and the error that follows them."""
    frames = []
    try:
        frames.extend(sample(path, path.name, per_second, ()))
    except PhotoError as error:
        return frames, error
    return frames, None


def are_sound(frames):
    errors = [np.abs(picture(f).astype(int) - scene(round(f.seconds * RATE))) for f in frames]
    return max(error.mean() for error in errors) < 5


def edited(path, edit):
    path.write_bytes(edit(path.read_bytes()))
    return path


@pytest.mark.parametrize("options", [{"g": "5", "bf": "0"}, {"bf": "3", "b_strategy": "0"}])
@pytest.mark.parametrize("kind", CONTAINERS[:3])
def test_a_whole_video_has_no_error(tmp_path, kind, options):
    frames, error = sampled(write_clip(tmp_path / f"a.{kind}", 4, options=options))
    assert ([frame.seconds for frame in frames], error) == ([0, 1, 2, 3], None)
    assert are_sound(frames)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_cut_keeps_the_frames_before_it(tmp_path, kind):
    path = write_clip(tmp_path / f"a.{kind}")
    start, length = packet_places(path)[5 * RATE]
    frames, error = sampled(edited(path, lambda data: data[: start + length // 2]))
    assert [frame.number for frame in frames] == [0, 1, 2, 3, 4]
    assert (error.code, are_sound(frames)) == ("truncated", True)
    assert error.message.startswith(f"a.{kind} ends early, at ")


def test_a_transport_stream_cut_between_two_of_its_packets(tmp_path):
    path = write_clip(tmp_path / "a.mts")
    start, _ = packet_places(path)[5 * RATE]
    frames, error = sampled(edited(path, lambda data: data[: start + 3 * 188]))
    assert (len(frames), error.code) == (5, "truncated")


# AVI has no time stamps, so its clock runs late after frames that are lost whole.
@pytest.mark.parametrize(("kind", "lost_frames"), [*product(CONTAINERS[:3], [1, 4]), ("avi", 1)])
def test_damage_costs_only_the_frames_that_it_spoils(tmp_path, kind, lost_frames):
    path = write_clip(tmp_path / f"a.{kind}")
    places = packet_places(path)[3 * RATE :][:lost_frames]
    start, end = places[0][0] + places[0][1] // 3, places[-1][0] + places[-1][1] * 2 // 3
    frames, error = sampled(edited(path, lambda d: d[:start] + bytes(end - start) + d[end:]))
    assert {frame.number for frame in frames} >= {0, 1, 2, 6, 7, 8, 9}
    assert error.code == "corrupt"
    assert "is damaged at 3." in error.message or "is damaged at 2.8" in error.message
    assert are_sound(frames)


def test_one_bad_frame_of_motion_jpeg(tmp_path):
    path = write_clip(tmp_path / "a.avi", 2, "mjpeg", {}, pix_fmt="yuvj420p")
    start, length = packet_places(path)[2]
    edited(path, lambda data: data[:start] + bytes(length) + data[start + length :])
    frames, error = sampled(path, RATE)
    assert [frame.number for frame in frames] == [0, 1, 3, 4, 5, 6, 7, 8, 9]
    assert error.message == "a.avi is damaged at 0.4 s; the rest was read"


def test_damage_with_no_key_frame_after_it_does_not_cost_the_rest(tmp_path):
    path = write_clip(tmp_path / "a.mp4", options={"preset": "ultrafast"})
    start, length = packet_places(path)[RATE + 1]
    frames, error = sampled(edited(path, lambda d: d[:start] + bytes(length) + d[start + length :]))
    assert {frame.number for frame in frames} >= {0, 1, *range(4, 10)}
    assert error.code == "corrupt"


def test_joined_recordings_run_on(tmp_path):
    frames, _ = sampled(edited(write_clip(tmp_path / "a.mts", 3), lambda data: data * 2))
    assert [frame.number for frame in frames] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", CONTAINERS[:3])
@pytest.mark.parametrize(
    ("stretch", "size"), [(Fraction(2), (640, 192)), (Fraction(3, 4), (320, 256))]
)
def test_pixels_come_out_square(tmp_path, kind, stretch, size):
    (frame,), _ = sampled(write_clip(tmp_path / f"a.{kind}", 1, sample_aspect_ratio=stretch))
    assert picture(frame).shape[1::-1] == size


@pytest.mark.parametrize(
    ("layout", "gain"), [("gbrp16le", 16), ("gbrp16le", 257), ("yuv422p10le", 257)]
)
def test_frames_of_more_than_8_bits(tmp_path, layout, gain):
    with av.open(tmp_path / "a.mkv", "w") as video:
        stream = video.add_stream("ffv1", 1, width=320, height=192, pix_fmt=layout)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(scene() * np.uint16(gain), "rgb48le")))
        video.mux(stream.encode())
    frames, error = sampled(tmp_path / "a.mkv")
    assert (are_sound(frames), error) == (True, None)


UTC_STAMP = {"creation_time": "2026-05-02T00:10:20Z"}


@pytest.mark.parametrize(
    ("tags", "time", "utc_only"),
    [
        (UTC_STAMP, "2026-05-02T00:10:21+00:00", True),
        (
            UTC_STAMP | {"com.apple.quicktime.creationdate": "2026-05-01T20:10:20-0400"},
            "2026-05-01T20:10:21-04:00",
            False,
        ),
        (
            UTC_STAMP | {"com.samsung.android.utc_offset": "+0900"},
            "2026-05-02T09:10:21+09:00",
            False,
        ),
        (UTC_STAMP | {"date": "2026"}, "2026-05-02T00:10:21+00:00", True),
        ({"creation_time": "1970-01-01T00:00:05Z"}, None, False),
    ],
)
def test_the_time_says_whether_it_is_local(tmp_path, tags, time, utc_only):
    frames, _ = sampled(
        write_clip(tmp_path / "a.mov", 2, tags=tags | {"location": "+42.5-070.25/"})
    )
    found = frames[1].metadata
    assert (found.time and found.time.isoformat(), found.utc_only) == (time, utc_only)
    assert (found.latitude, found.longitude) == (42.5, -70.25)


DIALECTS = {
    "Mini 3": '<font size="28">SrtCnt : 1, DiffTime : 33ms\n2026-05-01 10:00:0{0}.000\n[iso : 150] '
    "[latitude: 41.900{0}] [longitude: -70.200{0}] [rel_alt: 0.300 abs_alt: 549.679] </font>",
    "Mavic 2": '<font size="36">FrameCnt : 1, DiffTime : 41ms\n2026-05-01 10:00:0{0},000,933\n'
    "[latitude : 41.900{0}] [longtitude : -70.200{0}] [altitude: 60.0] </font>",
    "Mavic Pro": "HOME(-70.1000,41.8000) 2026.5.1 10:00:0{0}\n"
    "GPS(-70.200{0},41.900{0},16) BAROMETER:1.9\nISO:100 Shutter:60 EV: Fnum:2.2",
    "Matrice": "2026.05.01 10:00:0{0}\nGPS(41.900{0},-70.200{0},0.0M) BAROMETER:0.3M",
    "Mini 2": "F/2.8, SS 206.14, ISO 150, EV 0, GPS (-70.200{0}, 41.900{0}, 10), D 2.80m, H 0.00m",
    "Phantom 4 RTK": "F/6.3, SS 60, RTK (-70.200{0}, 41.900{0}, 28), HOME (-70.1, 41.8, 103.55m), "
    "F.PRY (-5.3°, 2.1°, 28.3°)",
}
PLACES = [(41.9, -70.2), (41.9001, -70.2001), (41.9002, -70.2002)]


def places(frames):
    return [(frame.metadata.latitude, frame.metadata.longitude) for frame in frames]


@pytest.mark.parametrize("drone", DIALECTS)
def test_each_frame_has_its_own_place_and_time_from_the_subtitles(tmp_path, drone):
    path = write_clip(tmp_path / "DJI_0001.MP4", 3, tags={"creation_time": "2026-05-01T10:00:00Z"})
    text = subtitles(DIALECTS[drone].format(n) for n in range(3)).replace("\n", "\r\n")
    (beside := path.with_suffix(".SRT")).write_bytes(text.encode("cp1252"))
    frames, _ = sampled(path)
    assert (sidecars(path), places(frames)) == ([beside], PLACES)
    assert [f"{f.metadata.time:%d %H:%M:%S}" for f in frames] == [
        f"01 10:00:0{n}" for n in range(3)
    ]


def test_a_subtitle_track_serves_where_the_file_beside_has_only_captions(tmp_path):
    cues = [DIALECTS["Mini 3"].format(n) for n in range(3)]
    tags = {"creation_time": "2026-05-01T14:00:01Z"}
    path = write_clip(tmp_path / "a.mp4", 3, tags=tags, subtitles=cues)
    path.with_suffix(".srt").write_text(subtitles(["A mother and her calf"]))
    frames, error = sampled(path)
    assert (places(frames), error) == (PLACES, None)
    assert frames[2].metadata.time.isoformat() == "2026-05-01T10:00:02-04:00"
    assert not frames[2].metadata.utc_only


def test_no_fix_and_no_cue_give_no_place(tmp_path):
    path = write_clip(tmp_path / "a.mp4", 6)
    cues = ["[latitude: 0.000000] [longitude: 0.000000]", DIALECTS["Mini 3"].format(1)]
    path.with_suffix(".srt").write_text(subtitles(cues) + "3\n00:00:0")
    frames, _ = sampled(path)
    assert [places(frames)[n] for n in (0, 1, 5)] == [(None, None), PLACES[1], (None, None)]
    assert frames[5].metadata.time.isoformat() == "2026-05-01T10:00:05"


def test_tags_that_are_no_utf_8_cost_no_frame(tmp_path):
    with av.open(path := tmp_path / "a.mkv", "w") as video:
        video.metadata["title"] = "Vall??e"
        stream = video.add_stream("mpeg4", 10, width=64, height=64)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        video.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"Vall??e", b"Vall\xe9\xe9e"))
    assert len(list(sample(path, "a.mkv", 1, ()))) == 1
