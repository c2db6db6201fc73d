import itertools
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from pixelroll import datagen
from pixelroll.datagen.distractors.backgrounds import library, media
from pixelroll.datagen.envs.registry import resolve_config

RED = (200, 30, 10)


def picture(path, color=RED, mode='RGB', size=(60, 40), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, color).save(path, **options)
    return path


def video(path, frames=20, codec='MJPG'):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, (64, 48))
    for index in range(frames):
        writer.write(np.full((48, 64, 3), (0, 100, 10 * index), np.uint8))  # BGR, so red counts the frames.
    writer.release()
    return path


def opened(folder, distractor='hard'):
    config = resolve_config('pixels-dm-walker-walk', distractor=distractor, background_dir=folder)
    return library.open_backgrounds(config)


def reds(backgrounds):
    """For each clip and frame, the red level in tens."""
    backgrounds.check()
    return [[round(clip.frame(at, 200)[..., 0].mean() / 10) for at in range(len(clip))] for clip in backgrounds.clips]


@pytest.fixture
def davis(tmp_path):
    root = tmp_path / 'my vidéos' / 'DAVIS'
    for number, name in enumerate(['bear', 'blackswan', 'boat']):
        for frame in range(2):
            picture(root / f'JPEGImages/480p/{name}/{frame:05d}.jpg', (100 * number + 10 * frame, 0, 0))
            picture(root / f'Annotations/480p/{name}/{frame:05d}.png', (250, 0, 0))
    (root / 'ImageSets/2017').mkdir(parents=True)
    (root / 'ImageSets/2017/train.txt').write_bytes(b'bear\r\nboat\r\n')
    (root / 'README.md').write_text('DAVIS')
    return root


@pytest.mark.parametrize('part', ['../..', '..', '.', 'JPEGImages', 'JPEGImages/480p'])
def test_davis_gives_its_training_videos_from_any_level(davis, part):
    backgrounds = opened(davis / part)
    assert reds(backgrounds) == [[0, 1], [20, 21]] and backgrounds.source == 'davis'


def test_the_480p_folder_gives_them_also_linked_or_alone(davis, tmp_path):
    (tmp_path / 'link').symlink_to(davis / 'JPEGImages/480p')
    alone = shutil.copytree(davis / 'JPEGImages/480p', tmp_path / 'downloaded/480p')
    assert opened(tmp_path / 'link').describe() == opened(alone).describe() == opened(davis).describe()


def test_a_half_unpacked_davis_is_named(davis):
    shutil.rmtree(davis / 'JPEGImages/480p/boat')
    with pytest.raises(datagen.UsageError, match=r'lacks 1 of the videos.*boat'):
        opened(davis)


def test_a_file_that_changes_during_a_run_is_named(tmp_path):
    backgrounds = opened(picture(tmp_path / 'a.png').parent)
    picture(tmp_path / 'a.png', (0, 0, 0))
    with pytest.raises(datagen.UsageError, match=r'a\.png changed'):
        backgrounds.sky(0, 0, 200)


def test_an_animated_gif_is_a_video(tmp_path):
    first, *rest = (Image.new('RGB', (40, 40), (red, 0, 0)) for red in (50, 100, 150))
    first.save(tmp_path / 'a.gif', save_all=True, append_images=rest, duration=100)
    assert reds(opened(tmp_path)) == [[5, 10, 15]]


@pytest.mark.parametrize('mode', ['F', 'I'])
def test_a_picture_with_no_known_white_is_named(tmp_path, mode):
    with pytest.raises(datagen.UsageError, match='which value is white'):
        opened(picture(tmp_path / 'a.tiff', 1, mode).parent).check()


def test_frames_are_ordered_by_number_and_strays_are_passed_over(tmp_path):
    for number, suffix in zip((1, 2, 10, 11), ('png', 'PNG', 'JPG', 'jpeg'), strict=True):
        picture(tmp_path / f'clip/frame{number}.{suffix}', (10 * number, 0, 0), size=(10 + 70 * number, 300))
    for stray in ('clip/Thumbs.db', 'clip/._frame1.png', 'clip/notes.txt', '.DS_Store', '__MACOSX/clip/frame1.png'):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b'junk')
    picture(tmp_path / 'cover.jpg')
    (tmp_path / 'empty').mkdir()
    (tmp_path / 'clip/loop').symlink_to(tmp_path)
    assert reds(opened(tmp_path)) == [[1, 2, 10, 11]]


@pytest.mark.parametrize(('distractor', 'count'), [('easy', 4), ('medium', 8), ('hard', 11)])
def test_a_flat_folder_holds_stills_and_difficulty_sets_how_many(tmp_path, distractor, count):
    for number in range(11):
        picture(tmp_path / f'IMG_{number}.png', (10 * number, 0, 0))
    assert reds(opened(tmp_path, distractor)) == [[number] for number in range(count)]


@pytest.mark.parametrize(
    ('name', 'mode', 'color', 'expected'),
    [
        ('grey.png', 'L', 90, (90, 90, 90)),
        ('grey16.png', 'I;16', 90 * 256, (90, 90, 90)),
        ('grey_alpha.png', 'LA', (90, 255), (90, 90, 90)),
        ('alpha.png', 'RGBA', (*RED, 128), (100, 15, 5)),
        ('palette.gif', 'RGB', RED, RED),
        ('print.jpg', 'CMYK', (55, 225, 245, 0), RED),
        ('photo.webp', 'RGB', RED, RED),
    ],
)
def test_any_kind_of_picture_comes_out_as_rgb(tmp_path, name, mode, color, expected):
    frame = opened(picture(tmp_path / name, color, mode).parent).clips[0].frame(0, 200)
    assert frame.shape == (200, 200, 3)
    np.testing.assert_allclose(frame.mean(axis=(0, 1)), expected, atol=3)


def test_a_phone_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn it a quarter clockwise, so that the stored left edge is the top.
    Image.fromarray(np.tile(np.uint8([255, 0]).repeat(30), (40, 1))).save(tmp_path / 'a.jpg', exif=exif)
    frame = opened(tmp_path).clips[0].frame(0, 200)
    assert frame[:80].min() > 240 and frame[120:].max() < 15


@pytest.mark.parametrize(('name', 'codec'), [('a.AVI', 'MJPG'), ('é b.mp4', 'mp4v')])
def test_a_video_gives_its_frames_across_blocks(tmp_path, name, codec, monkeypatch):
    monkeypatch.setattr(media, '_BLOCK_BYTES', 0)
    path = video(tmp_path / name, codec=codec)
    assert reds(opened(tmp_path)) == reds(opened(path)) == [list(range(20))]


def test_the_picture_appears_in_the_sky_upright_and_in_its_colours(tmp_path):
    quarters = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]])
    Image.fromarray(quarters.repeat(100, axis=0).repeat(100, axis=1)).save(tmp_path / 'a.png')
    env = datagen.make_env('pixels-dm-cartpole-swingup', distractor='easy', background_dir=tmp_path, frame_stack=1)
    frame = env.reset().observation['pixels']
    assert frame[3, [-4, 3]].tolist() == [[255, 0, 0], [0, 255, 0]]  # MuJoCo mirrors this face of the sky.


@pytest.mark.parametrize('name', ['torn.jpg', 'torn.png', 'text.jpg', 'empty.png', 'torn.avi', 'text.mp4'])
def test_a_corrupt_file_is_named(tmp_path, name, capfd):
    path = tmp_path / 'clip' / name
    picture(tmp_path / 'clip/good.png')
    if name == 'torn.avi':
        video(path, frames=25)
    elif name.startswith('torn'):
        Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4] if path.exists() else b'text' * ('text' in name))
    with pytest.raises(datagen.UsageError, match=name):
        opened(tmp_path).check()
    assert capfd.readouterr().err == ''


def test_a_folder_with_nothing_usable_is_named(tmp_path):
    (tmp_path / 'notes.txt').write_text('')
    with pytest.raises(datagen.UsageError, match=f'{tmp_path} has no pictures'):
        opened(tmp_path)
    with pytest.raises(datagen.UsageError, match='does not exist'):
        opened(tmp_path / 'nowhere')


def test_the_digest_follows_the_content_and_not_the_place(davis, tmp_path):
    copy = shutil.copytree(davis, tmp_path / 'elsewhere')
    assert opened(copy).describe() == opened(davis).describe()
    picture(copy / 'JPEGImages/480p/boat/00001.jpg')
    assert opened(copy).describe()['digest'] != opened(davis).describe()['digest']


def test_the_cache_is_bounded_and_changes_no_frame(monkeypatch):
    monkeypatch.setattr(library, 'CACHE_BYTES', 2**20)
    backgrounds = library.Backgrounds('procedural', opened(None).clips)
    first = backgrounds.sky(0, 0, 200)
    for frame in range(1, 30):
        backgrounds.sky(0, frame, 200)
        assert backgrounds.cached_bytes <= 2**20
    assert backgrounds.sky(0, 0, 200) is not first
    np.testing.assert_array_equal(backgrounds.sky(0, 0, 200).image, first.image)


def test_the_built_in_clips_are_varied_textured_and_moving():
    backgrounds = opened(None)
    assert backgrounds.describe()['source'] == 'procedural' and len(backgrounds.clips) == 60
    firsts = [clip.frame(0, 200).astype(np.int16) for clip in backgrounds.clips]
    assert min(np.abs(np.diff(frame, axis=0)).mean() for frame in firsts) > 2
    assert min(np.abs(a[::8] - b[::8]).mean() for a, b in itertools.combinations(firsts, 2)) > 20
    assert min(np.abs(clip.frame(8, 200) - firsts[at]).mean() for at, clip in enumerate(backgrounds.clips[:8])) > 3
