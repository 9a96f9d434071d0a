import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("specs/*.md"),
    *ROOT.glob("examples/*.md"),
]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_in_the_docs_leads_somewhere():
    links = [
        (page, (page.parent / path) if path else page, anchor)
        for page in PAGES
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        )
    ]
    assert len(links) > 50
    assert [
        each for each in links if not each[1].exists() or (each[2] and each[2] not in anchors(each[1]))
    ] == []
