from pathlib import Path

from sparse_harness.leaderboard.glossary import glossary_markdown, sections, terms_by_name

PAGE = Path(__file__).parents[3] / "docs" / "glossary.md"


def test_the_manuals_glossary_is_current():
    assert PAGE.read_text(encoding="utf-8") == glossary_markdown(), "Run `make glossary`."


def test_each_term_has_a_place_of_its_own():
    anchors = [term.anchor for section in sections().values() for term in section]
    assert len(set(anchors)) == len(anchors)


def test_the_words_that_a_board_uses_are_defined():
    terms = terms_by_name()
    assert {"MAPVE", "recovery", "share", "some", "own model", "n/a"} <= terms.keys()
    assert "Lower is better. A failed run counts as 1." in terms["MAPVE"].meaning
    assert (
        "A game has no unique truth, so there an accurate and sparse model is solved"
        in terms["solved"].meaning
    )
