from types import SimpleNamespace

import av
import pytest

from wcirs_core.media.demuxing import demux_packets


def create_failing_container(packet_sizes):
    def demux():
        yield from map(av.Packet, packet_sizes)
        raise IndexError

    return SimpleNamespace(demux=demux)


def test_demux_packets_suppresses_index_error_after_flush_packet():
    assert [packet.size for packet in demux_packets(create_failing_container([5, 0]))] == [5, 0]


@pytest.mark.parametrize("packet_sizes", [[], [5], [0, 5]])
def test_demux_packets_propagates_index_error_before_end(packet_sizes):
    with pytest.raises(IndexError):
        list(demux_packets(create_failing_container(packet_sizes)))
