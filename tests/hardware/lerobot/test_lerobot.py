import io
import json
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import shared
from realward_hardware.errors import InputError, RealwardError
from realward_hardware.lerobot import files, images, reader
from realward_hardware.lerobot.info import Feature
from realward_hardware.lerobot.reader import Dataset
from realward_hardware.lerobot.writer import DatasetWriter

FILM, STILL = "observation.images.film", "observation.images.still"
FEATURES = {
    "action": Feature("float32", (2,), ("a", "b")),
    FILM: Feature("video", (32, 48, 3)),
    STILL: Feature("image", (5, 7, 3)),
}
VIDEO, TABLE = f"videos/{FILM}/chunk-000/file-001.mp4", "data/chunk-000/file-001.parquet"
ROWS = "meta/episodes/chunk-000/file-001.parquet"


def frame(number):
    """The video's red says which frame it is."""
    return {
        "action": np.array([number, -0.5 * number], np.float32),
        FILM: np.full((32, 48, 3), (12 * number, 200, 40), np.uint8),
        STILL: np.random.default_rng(number).integers(0, 256, (5, 7, 3), np.uint8),
    }


def record(writer, numbers, task="lift"):
    for number in numbers:
        writer.add(frame(number))
    return writer.keep(task)


def numbers_in(folder):
    """Of each episode, once its numbers and its video agree on them."""
    dataset = Dataset(folder)
    found = [dataset.values(episode, "action")[:, 0].tolist() for episode in dataset.episodes]
    for episode, numbers in zip(dataset.episodes, found, strict=True):
        expected = np.array([frame(int(number))[FILM] for number in numbers], float)
        assert np.abs(dataset.images(episode, FILM) - expected).max() <= 5
    return found


def edit_json(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path)), path)


def with_column(name, values):
    return lambda table: table.drop([name]).append_column(name, pa.array(values))


def film(path, numbers, slots=None):
    """Unlike ours, with one key frame and with B-frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 10, {"crf": "8"}, width=48, height=32)
        for slot, number in zip(slots or range(len(numbers)), numbers, strict=True):
            image = av.VideoFrame.from_ndarray(frame(number)[FILM], "rgb24")
            image.pts = slot
            file.mux(stream.encode(image))
        file.mux(stream.encode(None))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lerobot") / "set"
    with DatasetWriter(folder, FEATURES, 10) as writer:
        record(writer, range(5))
        writer.add(frame(20))
        writer.discard()
        record(writer, range(5, 12), "pousse\u2028la boîte")
        writer.add(frame(21))
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "my sét [1]")


@pytest.fixture
def v21(folder):
    """The same episodes, laid out by hand in format v2.1."""
    rows = [pq.read_table(p).to_pylist()[0] for p in sorted(folder.glob("meta/episodes/*/*"))]
    moments = ("min", "max", "mean", "std", "count")
    lines = {
        "episodes": [{k: row[k] for k in ("episode_index", "tasks", "length")} for row in rows],
        "tasks": [{"task_index": n, "task": row["tasks"][0]} for n, row in enumerate(rows)],
        "episodes_stats": [
            {"episode_index": n, "stats": {"action": {m: r[f"stats/action/{m}"] for m in moments}}}
            for n, r in enumerate(rows)
        ],
    }
    for name, objects in lines.items():
        text = "".join(json.dumps(each, ensure_ascii=False) + "\r\n" for each in objects)
        (folder / f"meta/{name}.jsonl").write_text(text + "\n", encoding="utf-8-sig")
    for path in folder.glob("[dv]*/**/file-*"):
        path.rename(path.with_name(path.name.replace("file-", "episode_000")))
    shutil.rmtree(folder / "meta/episodes")
    (folder / "meta/stats.json").unlink()
    place = "chunk-{episode_chunk:03d}/episode_{episode_index:06d}"
    paths = {
        "data_path": f"data/{place}.parquet",
        "video_path": f"videos/{{video_key}}/{place}.mp4",
    }
    edit_json(folder / "meta/info.json", lambda v: v.update(paths, codebase_version="v2.1"))
    return folder


def test_what_is_kept_reads_back_and_what_is_not_leaves_no_trace(folder):
    assert numbers_in(folder) == [[*range(5)], [*range(5, 12)]]
    assert sorted(path.name for path in folder.iterdir()) == ["data", "meta", "videos"]
    dataset = Dataset(folder)
    second = dataset.episodes[1]
    assert dataset.task_texts(second) == ["pousse\u2028la boîte"]
    assert dataset.values(second, "index").tolist() == [*range(5, 12)]
    assert np.array_equal(dataset.images(second, STILL), [frame(n)[STILL] for n in range(5, 12)])
    assert dataset.images(second, FILM, 8).shape == (7, 8, 8, 3)


def test_appending_continues_the_numbering_and_the_statistics_cover_every_frame(folder):
    edit_json(folder / "meta/info.json", lambda values: values.update(chunks_size=2))
    with DatasetWriter(folder, FEATURES, 10, append=True) as writer:
        assert record(writer, range(12, 15)) == 2
    assert numbers_in(folder)[2] == [12, 13, 14]
    dataset = Dataset(folder)
    assert dataset.episodes[2].table == folder / "data/chunk-001/file-000.parquet"
    assert len(dataset.tasks) == 2
    action = {name: value[0] for name, value in dataset.stats["action"].items()}
    expected = {"min": 0, "max": 14, "mean": 7, "std": (224 / 12) ** 0.5, "count": 15, "q10": 1.4}
    assert {name: action[name] for name in expected} == pytest.approx(expected)
    stills = np.array([frame(n)[STILL] for n in range(15)]).reshape(-1, 3) / 255
    for name in ("min", "max", "mean", "std"):
        assert dataset.stats[STILL][name][:, 0, 0] == pytest.approx(getattr(np, name)(stills, 0))


@pytest.mark.parametrize("moves", range(7))
def test_a_crash_at_any_point_of_keeping_leaves_a_whole_dataset(folder, moves, monkeypatch):
    replace, done, wreck = Path.replace, [], folder.with_name("wreck")

    def replace_until_the_crash(path, target):
        if len(done) == moves:
            shutil.copytree(folder, wreck)
        done.append(replace(path, target))

    monkeypatch.setattr(Path, "replace", replace_until_the_crash)
    with DatasetWriter(folder, FEATURES, 10, append=True) as writer:
        record(writer, [12, 13], "new")
        writer.add(frame(14))
        if not wreck.exists():
            shutil.copytree(folder, wreck)
    monkeypatch.undo()
    assert numbers_in(wreck)[2:] == ([[12, 13]] if moves >= 5 else [])
    with DatasetWriter(wreck, FEATURES, 10, append=True) as writer:
        record(writer, [15])
    assert numbers_in(wreck)[2:] == [[12, 13], [15]]


def test_a_full_disk_costs_only_the_episode_in_progress(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    with DatasetWriter(folder, FEATURES, 10, append=True) as writer:
        with monkeypatch.context() as patch, pytest.raises(RealwardError, match="No space left"):
            patch.setattr(pq, "write_table", full)
            record(writer, [12])
        record(writer, [13])
    assert numbers_in(folder)[2:] == [[13]]


def test_the_writer_refuses_to_overwrite_to_mix_layouts_and_to_share(folder):
    with pytest.raises(InputError, match="not empty"):
        DatasetWriter(folder, FEATURES, 10)
    with pytest.raises(InputError, match="its rate is 10"):
        DatasetWriter(folder, FEATURES, 30, append=True)
    with pytest.raises(InputError, match=f"its {FILM} is .*absent"):
        DatasetWriter(folder, {"action": FEATURES["action"]}, 10, append=True)
    with pytest.raises(InputError, match="even sides"):
        DatasetWriter("odd", {FILM: Feature("video", (33, 48, 3))}, 10)
    with DatasetWriter(folder, FEATURES, 10, append=True) as writer:
        with pytest.raises(InputError, match="Another process"):
            DatasetWriter(folder, FEATURES, 10, append=True)
        writer.add(frame(12))
        for bad in ({"action": [np.nan, 0]}, {FILM: frame(0)[STILL]}, {"other": 0}):
            with pytest.raises(InputError):
                writer.add(frame(13) | bad)
        with pytest.raises(InputError, match="task in words"):
            writer.keep(" ")
        writer.keep("lift")
    assert numbers_in(folder)[2:] == [[12]]


def test_episodes_that_share_files_are_told_apart(folder):
    first, second = folder / TABLE.replace("001", "000"), folder / TABLE
    edit_table(first, lambda table: pa.concat_tables([table, pq.read_table(second)]))
    film(folder / VIDEO.replace("001", "000"), range(12))
    changes = {"data/file_index": 0.0, f"videos/{FILM}/file_index": 0}
    for name, value in (changes | {f"videos/{FILM}/from_timestamp": 0.49999}).items():
        edit_table(folder / ROWS, with_column(name, [value]))
    second.unlink()
    (folder / VIDEO).unlink()
    assert numbers_in(folder) == [[*range(5)], [*range(5, 12)]]


def test_v21_loads_and_needs_the_statistics_of_every_episode(v21):
    assert numbers_in(v21) == [[*range(5)], [*range(5, 12)]]
    dataset = Dataset(v21)
    assert dataset.tasks[1] == "pousse\u2028la boîte"
    assert dataset.stats["action"]["std"][0] == pytest.approx(np.arange(12).std())
    path = v21 / "meta/episodes_stats.jsonl"
    path.write_bytes(path.read_bytes().splitlines()[0])
    with pytest.raises(InputError, match=r"Episode 1 .* missing statistics"):
        Dataset(v21)


def test_jpeg_and_other_programs_png_are_decoded():
    image = Image.fromarray(frame(3)[FILM])
    for kind, mode in (("JPEG", "RGB"), ("PNG", "RGBA")):
        image.convert(mode).save(file := io.BytesIO(), kind)
        assert np.abs(images.decode_image(file.getvalue()) - np.array(image, int)).max() <= 3


def info_with(**values):
    return lambda path: edit_json(path, lambda info: info.update(values))


def table_with(name, values):
    return lambda path: edit_table(path, with_column(name, values))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = [
    (VIDEO, Path.unlink, "file-001.mp4 is missing"),
    ("videos", shutil.rmtree, "file-000.mp4 is missing"),
    (VIDEO, cut, "truncated"),
    (VIDEO, lambda path: film(path, range(6)), "it has 6, and needs 7"),
    (VIDEO, lambda path: film(path, range(7), [0, 1, 2, 4, 5, 6, 7]), "no sound one at 0.300 s"),
    (VIDEO, lambda path: path.write_text("version https://git-lfs.github.com"), "git lfs pull"),
    (VIDEO, lambda path: path.write_text("ffconcat version 1.0\nfile file-000.mp4"), "no MP4"),
    (TABLE, Path.unlink, "file-001.parquet is missing"),
    (TABLE, cut, "truncated"),
    (TABLE, lambda path: edit_table(path, lambda t: t[:6]), "missing frames: it has 6 rows"),
    (TABLE, table_with("timestamp", [0, 0.1, 0.3, 0.4, 0.5, 0.6, 0.7]), "row 2 is not one step"),
    (TABLE, table_with("task_index", [9] * 7), "task_index 9"),
    (TABLE, table_with("action", [[1.0], [1.0] * 3] + [[1.0] * 2] * 5), "not every row"),
    (TABLE, table_with("action", [[1.0, None]] * 7), "empty cells"),
    (TABLE, table_with(STILL, [{"bytes": None, "path": "a.png"}] * 7), "image is missing"),
    (ROWS, Path.unlink, "counts 12 in 2 episodes"),
    (ROWS, table_with("length", [10**9]), "too large"),
    ("meta/stats.json", Path.unlink, "no statistics"),
    ("meta/stats.json", lambda p: edit_json(p, lambda s: s["action"].pop("std")), "no std of"),
    ("meta/tasks.parquet", Path.unlink, "tasks.parquet is missing"),
    ("meta/info.json", cut, "truncated"),
    ("meta/info.json", info_with(codebase_version="v1.6"), "reads v2.0"),
    ("meta/info.json", info_with(data_path="data/../../a.parquet"), "not a path inside"),
    ("meta/info.json", info_with(video_path="/{video_key}.mp4"), "not a path inside"),
    ("meta/info.json", info_with(video_path="..\\{video_key}.mp4"), "not a path inside"),
]


def read_all(folder):
    dataset = Dataset(folder)
    for episode in dataset.episodes:
        dataset.values(episode, "action")
        for key in (FILM, STILL):
            dataset.images(episode, key)


@pytest.mark.parametrize(("name", "damage", "cause"), DAMAGE, ids=[row[2] for row in DAMAGE])
def test_damage_is_refused_with_its_cause(folder, name, damage, cause):
    damage(folder / name)
    with pytest.raises(InputError, match=cause):
        read_all(folder)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(files, "MAX_TEXT_BYTES"), (files, "MAX_TABLE_BYTES"), (reader, "MAX_IMAGE_BYTES")],
)
def test_size_limits(folder, module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(InputError, match="the limit of"):
        read_all(folder)


def test_any_value_in_info_json_loads_or_is_refused(folder):
    path = folder / "meta/info.json"
    text = path.read_text()
    places = [(key,) for key in json.loads(text)] + [
        ("features", key, field) for key in FEATURES for field in ("dtype", "shape", "names")
    ]
    atoms = st.sampled_from([None, True, -1, 0, 2.5, 1e400, "", "{x}", "video", "image", "int8"])

    @given(st.sampled_from(places), atoms | st.lists(atoms, max_size=2) | st.just({"a": 1}))
    def check(place, value):
        inner = values = json.loads(text)
        for key in place[:-1]:
            inner = inner[key]
        inner[place[-1]] = value
        path.write_text(json.dumps(values))
        try:
            read_all(folder)
        except InputError as error:
            assert str(folder) in str(error)

    check()


def test_the_v20_sample_loads_with_its_quirks():
    dataset = Dataset(shared("arm/lerobot_v20_gr1_sim"))
    assert [episode.length for episode in dataset.episodes] == [416, 470, 470, 412, 328]
    assert dataset.cameras == ["observation.images.ego_view"]
    last = dataset.episodes[4]
    assert dataset.task_texts(last)[0].startswith("pick the cupcake")
    assert dataset.values(last, "action").shape == (328, 44)
    assert dataset.images(last, dataset.cameras[0], 32).shape == (328, 32, 32, 3)
    with pytest.raises(InputError, match=r"egoview/episode_000000\.mp4 is missing"):
        dataset.images(last, "observation.images.egoview")


def test_the_v30_sample_is_refused_for_having_only_metadata():
    with pytest.raises(InputError, match=r"data/chunk-000/file-000\.parquet is missing"):
        Dataset(shared("arm/lerobot_v30_so101_meta"))


def three_episodes():
    with DatasetWriter("merged", FEATURES, 10) as writer:
        for first in (0, 4, 8):
            record(writer, range(first, first + 4))
    return Path("merged")


@pytest.mark.parametrize("named", [1, 7], ids=["the file before", "a file that is not there"])
def test_an_episode_is_found_where_a_converter_or_a_merge_left_it(named):
    """LeRobot 0.4.0's converter from v2.1 does the first, and its merging the second."""
    folder = three_episodes()
    edit_table(folder / ROWS.replace("001", "002"), with_column("data/file_index", [named]))
    (folder / "data/chunk-000/._file-000.parquet").write_bytes(b"macOS")
    expected = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    assert numbers_in(folder) == expected
    with DatasetWriter(folder, FEATURES, 10, append=True) as writer:
        record(writer, [12, 13])
    assert numbers_in(folder) == [*expected, [12, 13]]


def test_episodes_that_claim_the_same_images_are_refused():
    """LeRobot 0.4.0's merging gives all of a source's episodes its last video."""
    folder = three_episodes()
    edit_table(folder / ROWS, with_column(f"videos/{FILM}/file_index", [2]))
    with pytest.raises(InputError, match="Episodes 1 and 2 claim the same frames"):
        Dataset(folder)
