"""GStreamer's RTSP server, for the system's Python: a still scene as H.264, on a loopback port."""

import sys
import threading

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "videotestsrc is-live=true pattern=smpte100 ! video/x-raw,format=I420,width=160,height=120,"
    "framerate=30/1 ! x264enc pass=quant quantizer=28 tune=zerolatency speed-preset=ultrafast "
    "key-int-max=10 ! rtph264pay name=pay0 pt=96"
)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
server.get_mount_points().add_factory("/still", factory)
server.attach(None)
threading.Thread(target=GLib.MainLoop().run, daemon=True).start()
print(f"rtsp://127.0.0.1:{server.get_bound_port()}/still", flush=True)
sys.stdin.read()
