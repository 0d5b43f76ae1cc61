"""Reads a page's words and tables, as a person would."""

import re
from html import unescape


def words(html):
    html = re.sub(r"<svg.*?</svg>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).replace("−", "-").split())


def section(page, name):
    if name == "summary":
        return page.split('id="summary"')[1].split("<nav")[0]
    return page.split(f'<section id="{name}">')[1].split("</section>")[0]


def card(page, finding_id):
    after = section(page, "findings").split(f'id="finding-{finding_id}">')[1]
    return after.split('<div class="finding"')[0]


def tables(html, kind):
    """Each table of a class, as rows of cells. Empty cells, such as a chart's, are left out."""
    found = re.findall(rf'<table class="[^"]*\b{kind}\b.*?</table>', html, flags=re.S)
    return [
        [
            [text for cell in re.split(r"<t[hd]\b[^>]*>", row)[1:] if (text := words(cell))]
            for row in table.split("</thead>")[-1].split("<tr")[1:]
        ]
        for table in found
    ]


def number(text):
    """The first one in `text`. A percentage is a share."""
    digits, percent = re.search(r"([-+]?\d[\d,]*(?:\.\d+)?)(%?)", text).groups()
    return float(digits.replace(",", "")) / (100 if percent else 1)
