"""Image files for tests: one of every kind that decodes, and some that must not."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 48, 32
ORIENTATION = 0x0112


def scene(width=WIDTH, height=HEIGHT):
    """Ramps in two directions and noise: no turn, mirror or swap of channels leaves it alike."""
    rows, columns = np.mgrid[:height, :width]
    noise = np.random.default_rng(1).integers(0, 120, (height, width))
    planes = [columns * 255 // width, rows * 255 // height, noise]
    return Image.fromarray(np.stack(planes, axis=-1).astype(np.uint8))


def saved(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def exif(orientation, order="<"):
    tags = Image.Exif()
    tags.endian = order
    tags[0x010F] = "a camera"
    tags[ORIENTATION] = orientation
    return tags.tobytes()


def with_alpha(mode):
    image = scene().convert(mode)
    image.putalpha(scene().getchannel("G"))
    return image


def with_thumbnail(content):
    segment = exif(1) + saved(Image.new("RGB", (8, 8), "red"), "JPEG")
    return content[:2] + b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment + content[2:]


def as_ycck(content):
    """Adobe's marker says what the four planes are; any planes will do."""
    at = content.index(b"Adobe") + 11
    return content[:at] + b"\x02" + content[at + 1 :]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour_type, rows, interlace=0):
    head = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def interlaced():
    pixels = np.asarray(scene())
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in pixels[y::dy, x::dx]]
    return png(WIDTH, HEIGHT, 8, 2, rows, interlace=1)


def with_late_exif():
    content = saved(scene(), "PNG")
    return content[:-12] + chunk(b"eXIf", exif(3)[6:]) + content[-12:]


VARIANTS = {
    "jpeg": lambda: saved(scene(), "JPEG"),
    "jpeg-444": lambda: saved(scene(), "JPEG", subsampling=0),
    "jpeg-progressive": lambda: saved(scene(), "JPEG", progressive=True),
    "jpeg-restarts": lambda: saved(scene(), "JPEG", restart_marker_blocks=1),
    "jpeg-grey": lambda: saved(scene().convert("L"), "JPEG"),
    "jpeg-rgb": lambda: saved(scene(), "JPEG", keep_rgb=True),
    "jpeg-cmyk": lambda: saved(
        Image.merge("CMYK", [*scene().split(), scene().getchannel("B")]), "JPEG"
    ),
    "jpeg-ycck": lambda: as_ycck(saved(scene().convert("CMYK"), "JPEG")),
    "jpeg-thumbnail": lambda: with_thumbnail(saved(scene(), "JPEG")),
    "jpeg-trailing-video": lambda: saved(scene(), "JPEG") + b"\0\0\0\x18ftypmp42" * 99,
    "jpeg-two-pictures": lambda: saved(
        scene(), "MPO", save_all=True, append_images=[scene().rotate(180)]
    ),
    "png": lambda: saved(scene(), "PNG"),
    "png-shrunk": lambda: saved(scene(333, 211), "PNG"),
    "png-enlarged": lambda: saved(scene(7, 5), "PNG"),
    "png-one-pixel": lambda: saved(scene(1, 1), "PNG"),
    "png-grey": lambda: saved(scene().convert("L"), "PNG"),
    "png-bilevel": lambda: saved(scene().convert("1"), "PNG"),
    "png-palette": lambda: saved(scene().quantize(200), "PNG"),
    "png-palette-2-bit": lambda: saved(scene().quantize(4), "PNG", bits=2),
    "png-palette-4-bit": lambda: saved(scene().quantize(16), "PNG", bits=4),
    "png-palette-trns": lambda: saved(scene().quantize(4), "PNG", transparency=b"\0\x80\xff"),
    "png-rgb-trns": lambda: saved(scene(), "PNG", transparency=scene().getpixel((3, 3))),
    "png-rgba": lambda: saved(with_alpha("RGB"), "PNG"),
    "png-grey-alpha": lambda: saved(with_alpha("L"), "PNG"),
    "png-16-bit": lambda: png(WIDTH, HEIGHT, 16, 2, np.asarray(scene()).astype(np.uint16) * 257),
    "png-interlaced": interlaced,
    "png-late-exif": with_late_exif,
    "png-trailing": lambda: saved(scene(), "PNG") + b"more",
}


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :]


BAD_FILES = {
    "cut.jpg": (lambda: saved(scene(), "JPEG")[:-60], "JPEG file is truncated"),
    "cut-progressive.jpg": (lambda: VARIANTS["jpeg-progressive"]()[:-60], "JPEG file is truncated"),
    "cut.png": (lambda: saved(scene(), "PNG")[:-60], "PNG file is truncated"),
    "bit-rot.png": (lambda: flipped(saved(scene(), "PNG"), 99), "PNG file is damaged"),
    "bomb.png": (lambda: png(50000, 50000, 1, 0, []), "50000x50000 pixels, more than the limit"),
    "empty.jpg": (lambda: b"", "the file is empty"),
    "404.JPG": (lambda: b"<html>Not Found</html>", "not a JPEG or PNG image"),
    "IMG_1.heic": (lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "in HEIC format; convert it"),
    "a.avif": (lambda: b"\0\0\0\x1cftypavif\0\0\0\0avifmif1", "in AVIF format"),
    "webp.jpg": (lambda: saved(scene(), "WebP"), "in WebP format"),
    "a.gif": (lambda: saved(scene(), "GIF"), "in GIF format"),
    "a.bmp": (lambda: saved(scene(), "BMP"), "in BMP format"),
    "a.tif": (lambda: saved(scene(), "TIFF"), "in TIFF format"),
}
