"""Video backgrounds in each common codec and container."""

import fractions

import av
import cv2
import numpy as np
import pytest

from pixelroll import datagen
from pixelroll.datagen.distractors.backgrounds import library, media
from pixelroll.datagen.envs.registry import resolve_config

COUNTING = [np.full((64, 64, 3), (10 * index, 100, 30), np.uint8) for index in range(24)]  # Red counts the frames.
QUIET = {'libx265': {'x265-params': 'log-level=none'}}


def write(path, frames, codec='libx264', pixels='yuv420p', times=None, rotation=None, bt709=False):
    with av.open(str(path), 'w') as file:
        height, width = frames[0].shape[:2]
        stream = file.add_stream(codec, 25, QUIET.get(codec), width=width, height=height, pix_fmt=pixels, gop_size=5)
        if rotation:
            stream.set_display_rotation(rotation)
        if bt709:
            stream.codec_context.colorspace = 1
        for index, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, format='rgb24')
            frame = frame.reformat(format=pixels, dst_colorspace='ITU709' if bt709 else None)
            frame.pts, frame.time_base = times[index] if times else index, fractions.Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def clip_of(path, **options):
    config = resolve_config('pixels-dm-walker-walk', distractor='hard', background_dir=path, **options)
    (clip,) = library.open_backgrounds(config).clips
    return clip


def by_opencv(path):
    """The frames that release 0.1.0 showed."""
    capture, frames = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG), []
    while (decoded := capture.read())[0]:
        frames.append(cv2.resize(decoded[1], (40, 40), interpolation=cv2.INTER_AREA)[..., ::-1])
    return frames


@pytest.fixture(autouse=True)
def blocks_of_eight_frames(monkeypatch):
    monkeypatch.setattr(media, '_BLOCK_BYTES', 0)


@pytest.mark.parametrize(
    ('name', 'options'),
    [
        ('av1.mp4', {'codec': 'libsvtav1'}),
        ('av1.mkv', {'codec': 'libsvtav1', 'pixels': 'yuv420p10le'}),
        ('vp9.webm', {'codec': 'libvpx-vp9'}),
        ('hevc.mov', {'codec': 'libx265', 'pixels': 'yuv420p10le'}),
        ('mpeg2.mpg', {'codec': 'mpeg2video'}),
        ('bt709.mp4', {'bt709': True}),
        ('variable.mp4', {'times': [*range(12), *range(20, 140, 10)]}),
        ('variable.mkv', {'times': [*range(0, 120, 10), *range(120, 132)]}),
    ],
)
def test_every_frame_comes_once_in_order_and_in_its_colours(tmp_path, name, options):
    clip = clip_of(write(tmp_path / name, COUNTING, **options))
    colours = [clip.frame(index, 40).mean((0, 1)) for index in range(len(clip))]
    np.testing.assert_allclose(colours, [frame[0, 0] for frame in COUNTING], atol=4.9)


def test_a_phone_video_is_turned_upright(tmp_path):
    picture = np.zeros((64, 96, 3), np.uint8)
    picture[:, :48] = 255
    frame = clip_of(write(tmp_path / 'a.mp4', [picture] * 2, rotation=-90)).frame(0, 40)
    assert frame[:15].min() > 240 and frame[25:].max() < 15  # A quarter turn clockwise puts the left edge on top.


def textured():
    base = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8), (160, 90))
    return [np.roll(base, 3 * index, axis=1) for index in range(20)]


@pytest.mark.parametrize('options', [{}, {'codec': 'mpeg4'}, {'rotation': 90}, {'bt709': True}])
def test_a_dataset_of_version_1_keeps_its_frames(tmp_path, options):
    path = write(tmp_path / 'a.mp4', textured(), **options)
    clip = clip_of(path, distractor_version=1)
    np.testing.assert_array_equal([clip.frame(index, 40) for index in range(len(clip))], by_opencv(path))


@pytest.mark.parametrize('name', ['torn.mkv', 'torn.mp4'])
def test_a_torn_video_is_named(tmp_path, name):
    path = write(tmp_path / name, textured())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(datagen.UsageError, match=name):
        clip_of(path).check()
