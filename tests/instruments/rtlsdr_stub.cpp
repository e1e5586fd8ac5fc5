// Stands in for librtlsdr under the real SoapyRTLSDR module: a dongle that hears one steady tone.
// Like the real one, it samples only while it is being read, and delivers whole buffers.
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace {
const double TONE_HZ = 1e9;
const auto epoch = std::chrono::steady_clock::now();
uint32_t centre = 100000000, rate = 2048000;
std::atomic<bool> reading{false};
std::atomic<double> before{0}, level{0}, changed{0};

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - epoch).count();
}
}  // namespace

#define IGNORED(name) int rtlsdr_##name(void *) { return 0; }

extern "C" {
void stub_set_level(double value) { before = level.load(), changed = now(), level = value; }

uint32_t rtlsdr_get_device_count() { return 1; }
const char *rtlsdr_get_device_name(uint32_t) { return "Stub dongle"; }
int rtlsdr_get_device_usb_strings(uint32_t, char *maker, char *product, char *serial) {
    strcpy(maker, "Nobody"), strcpy(product, "Stub"), strcpy(serial, "00000001");
    return 0;
}
int rtlsdr_open(void **device, uint32_t) { return *device = &centre, 0; }
int rtlsdr_set_center_freq(void *, uint32_t value) { return centre = value, 0; }
uint32_t rtlsdr_get_center_freq(void *) { return centre; }
int rtlsdr_set_sample_rate(void *, uint32_t value) { return rate = value, 0; }
uint32_t rtlsdr_get_sample_rate(void *) { return rate; }
int rtlsdr_get_tuner_type(void *) { return 5; }  // an R820T
int rtlsdr_get_tuner_gains(void *, int *gains) {
    if (gains) gains[0] = 0, gains[1] = 496;
    return 2;
}
IGNORED(close) IGNORED(reset_buffer) IGNORED(get_index_by_serial) IGNORED(get_tuner_gain)
IGNORED(get_freq_correction) IGNORED(set_freq_correction) IGNORED(set_agc_mode)
IGNORED(set_bias_tee) IGNORED(set_direct_sampling) IGNORED(set_offset_tuning)
IGNORED(set_testmode) IGNORED(set_tuner_bandwidth) IGNORED(set_tuner_gain)
IGNORED(set_tuner_gain_mode) IGNORED(set_tuner_if_gain)

int rtlsdr_cancel_async(void *) { return reading.exchange(false) ? 0 : -2; }

int rtlsdr_read_async(void *, void (*deliver)(unsigned char *, uint32_t, void *), void *context,
                      uint32_t, uint32_t size) {
    std::vector<unsigned char> buffer(size);
    reading = true;
    for (double start = now();; start += size / 2.0 / rate) {
        while (reading && now() < start + size / 2.0 / rate)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        if (!reading) return 0;
        for (uint32_t n = 0; n < size / 2; n++) {
            const double t = start + double(n) / rate, phase = 2 * M_PI * (TONE_HZ - centre) * t;
            const double size = 128 * (t < changed ? before : level);
            buffer[2 * n] = std::lround(127.4 + size * std::cos(phase));
            buffer[2 * n + 1] = std::lround(127.4 + size * std::sin(phase));
        }
        deliver(buffer.data(), size, context);
    }
}
}
