import os
import shutil

import pytest
from hypothesis import settings
from PIL import Image

import aptos
from aptos.data.drawn import write_competition
from tests.helpers import HEAD_ONLY, STORED, drawn, tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def crop_cache(tmp_path_factory):
    os.environ["APTOS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def grader():
    return aptos.Grader.load(STORED, every_pass=True)


@pytest.fixture
def photos(tmp_path):
    """A folder of six drawn eyes, 0.jpg to 5.jpg."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for index in range(6):
        Image.fromarray(drawn(index)).save(folder / f"{index}.jpg", quality=90)
    return folder


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    """The labels of 120 drawn eyes."""
    folder = tmp_path_factory.mktemp("drawn")
    write_competition(folder, training=120, test=40)
    return folder / "train.csv"


@pytest.fixture(scope="session")
def images(labels):
    return labels.with_name("train_images")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, labels, images):
    """A run that was trained just now, without a break."""
    from aptos.training.train import train

    out = tmp_path_factory.mktemp("runs") / "tiny"
    train(labels, images, out, tiny())
    return out


@pytest.fixture(scope="session")
def folded(tmp_path_factory, labels, images):
    """A run of three folds, whose first is the validation set of `trained`."""
    from aptos.training.train import train

    out = tmp_path_factory.mktemp("runs") / "folded"
    train(labels, images, out, tiny(HEAD_ONLY, "folds=3"))
    return out


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=[(768, 1024)], ids=str)
def page(browser, request):
    """A tablet's screen. The test fails if the page errs, goes online or overflows sideways."""
    width, height = request.param
    context = browser.new_context(viewport={"width": width, "height": height}, has_touch=True)
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request))
    yield page
    assert not problems
    assert page.title().startswith("aptos")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    context.close()
