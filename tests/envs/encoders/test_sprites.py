"""Image observations: where the sprites are, what can be read off them, and what is refused."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_envs import ground_truth
from sparse_envs.batch import ALL
from sparse_harness import score_features

seeds = st.integers(0, 2**63)


def sprites(env_id="SparseLinear-v0", n_latents=4, **arguments):
    return gym.make(env_id, mixing="sprites", n_latents=n_latents, **arguments)


def sample(world, n_states):
    return world.probes(n_states, np.random.default_rng(0)).states


@pytest.mark.parametrize("size", [16, 32, 128])
def test_the_environment_shows_the_encoding_of_its_state(size):
    env = sprites(image_size=size, process_noise=0)
    world = ground_truth(env)
    assert (
        env.observation_space == world.observation_space == gym.spaces.Box(0, 255, (size, size, 3), np.uint8)
    )
    assert (world.observation_shape, world.n_obs) == ((size, size, 3), 3 * size**2)
    state = np.array([0.5, -1.0, 0.0, 1.0])
    np.testing.assert_array_equal(env.reset(options={"state": state})[0], world.encode(state), strict=True)
    np.testing.assert_array_equal(
        env.step(3)[0], world.encode(world.A_s @ state + world.A_a[:, 3]), strict=True
    )
    assert world.encode(np.zeros((2, 0, 4))).shape == (2, 0, size, size, 3)


def test_a_batch_shows_images_and_knows_their_states():
    world = ground_truth(sprites())
    batch = world.batch(5, np.random.default_rng(0))
    np.testing.assert_array_equal(
        batch.reset(ALL).observations, world.encode(batch.latents(ALL)), strict=True
    )
    some = np.array([3, 1])
    np.testing.assert_array_equal(batch.step(some, some).observations, world.encode(batch.latents(some)))


@given(seeds)
def test_a_sprites_light_is_centred_on_its_place(seed):
    world = ground_truth(sprites("VectorIncrement-v0", 2, world_seed=seed))
    state = np.array([4.0, 6.0])
    pixels = world.encode(state) + 0.5
    light = (pixels / (255 - pixels) - world.encoder.scenery.background).sum(axis=2).clip(0.02) - 0.02
    centre = (np.indices((32, 32)) * light).sum(axis=(1, 2)) / light.sum()
    np.testing.assert_allclose(world.encoder.places(state), [centre], atol=0.1)


def test_sprites_stay_in_the_frame_however_far_the_state_goes():
    world = ground_truth(sprites(n_latents=8))
    places = world.encoder.places(np.random.default_rng(0).normal(0, 1e6, (100, 8)))
    spots = places[:, :, None] + world.encoder.scenery.offsets
    assert spots.min() > 1 and spots.max() < 30


@given(seeds, st.sampled_from([2, 4, 8]), st.sampled_from(["VectorIncrement-v0", "CombinationLock-v0"]))
def test_no_place_is_a_latent(seed, n_latents, env_id):
    world = ground_truth(sprites(env_id, n_latents, world_seed=seed))
    states = sample(world, 4000)
    places = world.encoder.places(states).reshape(states.shape)
    assert score_features(places, states).recovery < 0.85


@pytest.mark.parametrize("n_latents", [4, 6])
def test_a_linear_readout_finds_the_latents_of_a_few_sprites(n_latents):
    world = ground_truth(sprites(n_latents=n_latents, image_size=16))
    states = sample(world, 6000)
    pixels = world.encode(states).reshape(6000, -1) / 255
    pixels -= pixels.mean(axis=0)
    states -= states.mean(axis=0)
    gram = pixels[:5000].T @ pixels[:5000] + 0.1 * np.eye(world.n_obs)
    errors = pixels[5000:] @ np.linalg.solve(gram, pixels[:5000].T @ states[:5000]) - states[5000:]
    assert (errors.var(axis=0) / states.var(axis=0)).max() < 0.05


def test_each_of_eight_sprites_shows_through_all_the_others():
    scenery = ground_truth(sprites(n_latents=16)).encoder.scenery
    heap = np.full((9, 8, 2), 15.5)
    heap[np.arange(8), np.arange(8)] += 1.0
    images = scenery.paint(heap).astype(np.uint8).reshape(9, -1)
    assert np.linalg.svdvals(images[:8] - images[8].astype(float)).min() > 10


def test_thousands_of_states_take_little_memory_beside_their_images():
    world = ground_truth(sprites(n_latents=16))
    states = sample(world, 4000)
    tracemalloc.start()
    images = world.encode(states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * images.nbytes


def test_images_have_no_inverse():
    world = ground_truth(sprites())
    assert not world.invertible and not world.linear_encoder
    with pytest.raises(ValueError, match="no inverse"):
        world.decode(world.encode(np.zeros(4)))


def test_rendering_shows_the_image():
    picture, text = (sprites(render_mode=mode) for mode in ("rgb_array", "ansi"))
    image = picture.reset(seed=0)[0]
    text.reset(seed=0)
    np.testing.assert_array_equal(picture.render()[4::8, 4::8], image, strict=True)
    lines = text.render().splitlines()
    row, column = np.unravel_index(image.max(axis=2).argmax(), (32, 32))
    assert [len(line) for line in lines] == [64] * 32
    assert lines[row][2 * column] in "=+*#@" and lines[0][0] == " "


def painter(**arguments):
    return ground_truth(gym.make("SparseLinear-v0", n_latents=4, mixing="sprites", **arguments)).encoder


def test_an_opaque_sprite_hides_the_one_behind_it():
    together, apart = np.array([[[15.0, 15.0], [15.0, 15.0]]]), np.array([[[15.0, 15.0], [3.0, 3.0]]])
    for opaque in (True, False):
        scenery = painter(opaque=opaque).scenery
        spot = tuple(np.rint(15 + scenery.offsets[0, 0]).astype(int))
        assert np.allclose(scenery.paint(together)[0][spot], scenery.paint(apart)[0][spot]) == opaque


def test_distractors_share_the_colours_and_say_nothing_linear_of_the_state():
    plain, busy = painter(), painter(n_distractors=3, n_colours=2)
    assert len(busy.scenery.colours) == 5 and len(np.unique(busy.scenery.colours, axis=0)) == 2
    states = ground_truth(gym.make("SparseLinear-v0", n_latents=4)).probes(5000, np.random.default_rng(0))[0]
    assert np.array_equal(plain.places(states), busy.places(states))
    swings = np.sin((states - busy.centre) @ busy.swings[:, :-1].T + busy.swings[:, -1])
    assert abs(np.corrcoef(swings.T, states.T)[:6, 6:]).max() < 0.15 < swings.std(axis=0).min()
    assert np.array_equal(busy.encode(states[0]), busy.encode(states[:2])[0])
