import base64

from wcirs_core.html_page import create_figure, encode_figure_uri, escape_plot_text


def render_plot(title):
    figure = create_figure()
    figure.subplots().set_title(escape_plot_text(title))
    return encode_figure_uri(figure)


def test_encode_figure_uri_is_deterministic_with_escaped_text():
    uri = render_plot(r"Dr $\nonsense$")
    assert uri == render_plot(r"Dr $\nonsense$")
    assert b"nonsense" in base64.b64decode(uri.removeprefix("data:image/svg+xml;base64,"))
