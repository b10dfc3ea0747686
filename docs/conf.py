"""Sphinx configuration. `make docs` builds the site in docs/_build/html."""

from numpydoc.xref import DEFAULT_LINKS

import fastptron

project = "fastptron"
release = fastptron.__version__
html_title = project
html_theme = "furo"
html_show_copyright = False
# Lines of 100 characters fit without scrolling.
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}
smartquotes = False

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

# `name` in a docstring is code, and a link if the name is documented.
default_role = "py:obj"
myst_heading_anchors = 3
autosummary_context = {
    "documented_methods": [
        "fit",
        "partial_fit",
        "predict",
        "predict_proba",
        "predict_log_proba",
        "decision_function",
        "error_bound",
        "bound",
        "transform",
    ]
}
# These differ from a function's name only in case, which macOS and Windows ignore in file names.
autosummary_filename_map = {
    f"fastptron.{name}": f"fastptron.{name}-class"
    for name in ("Holdout", "Ladder", "Margin", "Separation")
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
# In a parameter's or a result's type, link the names of this package's classes.
numpydoc_xref_param_type = True
numpydoc_xref_ignore = "all"
class_names = [name for name in fastptron.__all__ if name[0].isupper()]
# numpydoc's default aliases point to other sites, which an offline build cannot resolve.
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS} | {
    name: f"fastptron.{name}" for name in class_names
}

copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "examples",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
    "min_reported_time": float("inf"),
}


def hide_result_signature(app, kind, name, value, *_):
    """Users do not construct results, whose constructors take private fields."""
    is_result = kind == "class" and "\nParameters\n" not in value.__doc__
    return ("", None) if is_result else None


def setup(app):
    app.connect("autodoc-process-signature", hide_result_signature, priority=100)
