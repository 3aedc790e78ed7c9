import pytest

from checkerd.process.printable_output import output_tails

MARK = "[… earlier output left out]\n"


@pytest.mark.parametrize(
    ("output", "tail"),
    [
        (b"1\n2\n3\n", "1\n2\n3"),
        (b"1\n2\n3\n4", MARK + "2\n3\n4"),
        (b"1\r\n\r\n \x1b[31m3\x1b(B\x1b[m\r\n", "1\n\n 3"),
        (b"1\n" + b"x" * (2 << 20) + b"\n", MARK + "x" * ((1 << 20) - 1)),
        (b"start\n" + b"\r 5%" * 100 + b"\r100%\r   \r\x1b[K\nend\n", "start\n100%\nend"),
        (b"start\n" + b"\x1b[2K\x1b[1G 5%" * 100 + b"\x1b[2K\x1b[1G100%\nend\n", "start\n100%\nend"),
        (b"start\n" + b"\r[====>     ] 5%" * 200_000 + b"\r100%\nend\n", "start\n100%\nend"),
    ],
    ids=["whole", "by lines", "crlf", "by bytes", "redraws", "by column", "megabytes of redraws"],
)
def test_a_tail_says_when_it_was_cut_and_counts_redraws_as_one_line(tmp_path, output, tail):
    (tmp_path / "stdout").write_bytes(output)
    assert output_tails(str(tmp_path), 3) == {"stdout": tail}
