"""A real GNU Radio flowgraph, for the system's Python: a tone whose level is read from stdin.

Each level is acknowledged as it is set at the start of the flowgraph, ahead of every buffer.
"""

import sys

import pmt
from gnuradio import analog, blocks, gr, zeromq

RATE_HZ, OFFSET_HZ = 200e3, 50e3
SINKS = {"plain": (False, ""), "tags": (True, ""), "key": (True, "rx0")}


def every_kind_of_value():
    values = [pmt.PMT_T, pmt.PMT_F, pmt.PMT_NIL, pmt.from_long(5), pmt.from_long(2**40)]
    values += [pmt.from_uint64(7), pmt.from_double(0.5), pmt.from_complex(1j), pmt.intern("text")]
    values += [pmt.to_pmt({"a": 1, "b": (2, [3.0, "x"])}), pmt.cons(pmt.PMT_T, pmt.PMT_F)]
    for kind in ("u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64", "f32", "f64", "c32", "c64"):
        if make := getattr(pmt, f"init_{kind}vector", None):
            values.append(make(3, [1, 2, 3]))
    return pmt.make_tuple(*values[:10]), *values[10:]


graph = gr.top_block()
tone = analog.sig_source_c(RATE_HZ, analog.GR_COS_WAVE, OFFSET_HZ, 0.0)
tone.set_max_output_buffer(4096)
throttle = blocks.throttle(gr.sizeof_gr_complex, RATE_HZ)
throttle.set_max_noutput_items(1000)
tags = [
    gr.tag_utils.python_to_tag((20 * n, pmt.intern("tag"), value, pmt.intern("test")))
    for n, value in enumerate(every_kind_of_value())
]
tagged = blocks.add_cc()
graph.connect(tone, tagged, throttle)
graph.connect(blocks.vector_source_c([0] * 1000, True, 1, tags), (tagged, 1))
tagged.set_max_output_buffer(4096)
for name, (pass_tags, key) in SINKS.items():
    sink = zeromq.pub_sink(gr.sizeof_gr_complex, 1, "tcp://127.0.0.1:*", 100, pass_tags, -1, key)
    graph.connect(throttle, sink)
    print(name, sink.last_endpoint().rstrip("\0"), flush=True)
graph.start()
for line in sys.stdin:
    tone.set_amplitude(float(line))
    print("set", flush=True)
graph.stop()
graph.wait()
