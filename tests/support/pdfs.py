"""Extract the text and images of a PDF."""

import pypdf

from wcirs_core.pixels import decode_image


def extract_page_text(page):
    return " ".join(page.extract_text().split())


def extract_page_images(page):
    """Return a page's images. pypdf's `page.images` fails once Ultralytics has patched Pillow."""
    return [
        decode_image(image.get_object().get_data())
        for image in page["/Resources"]["/XObject"].values()
    ]


def read_pdf(path):
    """Return the text, the image count and the page count of the PDF at `path`."""
    pages = pypdf.PdfReader(path).pages
    return (
        " ".join(map(extract_page_text, pages)),
        sum(len(extract_page_images(page)) for page in pages),
        len(pages),
    )
