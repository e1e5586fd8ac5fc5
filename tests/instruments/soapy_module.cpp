// A SoapySDR module for tests: a radio that hears one tone, whose level the test sets.
// It keeps a deep queue of old samples, even while its stream is stopped.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <chrono>
#include <complex>
#include <thread>

namespace {
const double TONE_HZ = 2.4e9;
const long long QUEUE = 8000, PACKET = 700;

class Radio : public SoapySDR::Device {
    const std::chrono::steady_clock::time_point epoch = std::chrono::steady_clock::now();
    const bool timed;
    double rate = 1e6, centre = 1e9, gain = 0, before = 0, level = 0, changed = 0;
    bool automatic = true, unplugged = false;
    long long next = 0;

    double now() const {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - epoch).count();
    }

public:
    explicit Radio(const SoapySDR::Kwargs &args) : timed(args.count("timed")) {}
    std::string getDriverKey() const override { return "hiltest"; }
    std::string getHardwareKey() const override { return "tone"; }
    SoapySDR::Kwargs getHardwareInfo() const override { return {{"serial", "42"}}; }
    void setSampleRate(int, size_t, double value) override { rate = value; }
    double getSampleRate(int, size_t) const override { return rate; }
    void setFrequency(int, size_t, double value, const SoapySDR::Kwargs &) override {
        centre = std::min(1000 * std::round(value / 1000), 6e9);
    }
    double getFrequency(int, size_t) const override { return centre; }
    void setGainMode(int, size_t, bool value) override { automatic = value; }
    void setGain(int, size_t, double value) override { gain = std::round(value); }
    double getGain(int, size_t) const override { return gain; }
    bool hasHardwareTime(const std::string &) const override { return timed; }
    long long getHardwareTime(const std::string &) const override { return now() * 1e9; }

    void writeSetting(const std::string &key, const std::string &value) override {
        if (key == "unplugged") unplugged = true;
        else before = level, level = std::stod(value), changed = now();
    }

    SoapySDR::Stream *setupStream(int direction, const std::string &format,
                                  const std::vector<size_t> &, const SoapySDR::Kwargs &) override {
        if (direction != SOAPY_SDR_RX || format != "CF32" || automatic)
            throw std::runtime_error("wrong direction, format or gain mode");
        return reinterpret_cast<SoapySDR::Stream *>(this);
    }

    int activateStream(SoapySDR::Stream *, int, long long, size_t) override {
        next = std::max<long long>(next, now() * rate - QUEUE);
        return 0;
    }

    int readStream(SoapySDR::Stream *, void *const *buffers, size_t, int &flags,
                   long long &timeNs, long) override {
        if (unplugged) return SOAPY_SDR_STREAM_ERROR;
        std::this_thread::sleep_for(std::chrono::duration<double>((next + PACKET) / rate - now()));
        flags = timed ? SOAPY_SDR_HAS_TIME : 0;
        timeNs = std::llround(next * 1e9 / rate);
        auto *out = static_cast<std::complex<float> *>(buffers[0]);
        for (long long n = 0; n < PACKET; n++, next++) {
            const double t = next / rate;
            out[n] = std::polar(t < changed ? before : level, 1 + 2 * M_PI * (TONE_HZ - centre) * t);
        }
        return PACKET;
    }
};

SoapySDR::Registry registry(
    "hiltest", [](const SoapySDR::Kwargs &args) { return SoapySDR::KwargsList{args}; },
    [](const SoapySDR::Kwargs &args) -> SoapySDR::Device * { return new Radio(args); },
    SOAPY_SDR_ABI_VERSION);
}  // namespace
