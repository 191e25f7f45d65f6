"""Fill a page's template. Users' text stays text."""

import os
from typing import Any

from credibly import __version__
from credibly.storage.atomic import replacing
from credibly.words import printable


def write_page(template: str, path: str | os.PathLike[str], /, **values: Any) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("credibly.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(version=__version__, **values)
    with replacing(path) as stream:
        stream.write(page.encode())
