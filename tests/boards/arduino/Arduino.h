// Just enough of Arduino to run the reference sketch on a PC. Serial is standard input and output.
// Behind the pins is a chain of 74HC595s, and what it does goes to standard error, a line an event.
#pragma once
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>

enum { LOW, HIGH, OUTPUT, MSBFIRST, SPI_MODE0 };
#define lowByte(w) ((uint8_t)((w) & 0xff))
#define highByte(w) ((uint8_t)((w) >> 8))

inline uint64_t elapsedUs() {
  using namespace std::chrono;
  static auto began = steady_clock::now();
  return duration_cast<microseconds>(steady_clock::now() - began).count();
}
inline uint32_t micros() { return elapsedUs() - 200000; }  // wraps early, as it does after an hour
inline uint32_t millis() { return elapsedUs() / 1000; }

inline std::deque<uint8_t> registers(REGISTERS, 0x5C);  // undefined at power-up

inline void pinMode(uint8_t, int) {}
inline void digitalWrite(uint8_t pin, int level) {
  if (pin == 9 && level == LOW) fprintf(stderr, "enable %lu\n", (unsigned long)elapsedUs());
  if (pin == 8 && level == HIGH) fprintf(stderr, "trigger %lu\n", (unsigned long)elapsedUs());
  if (pin == 10 && level == HIGH) {
    fprintf(stderr, "latch %lu ", (unsigned long)elapsedUs());
    for (uint8_t value : registers) fprintf(stderr, "%02x", value);
    fprintf(stderr, "\n");
  }
}

struct HostSerial {
  std::deque<uint8_t> unread;
  void begin(uint32_t) {}
  void flush() {}
  int available() {
    pollfd input = {0, POLLIN, 0};
    if (unread.empty() && poll(&input, 1, 1) > 0) {
      uint8_t data[4096];
      ssize_t count = ::read(0, data, sizeof data);
      if (count <= 0) exit(0);
      unread.assign(data, data + count);
    }
    return unread.size();
  }
  int read() {
    int value = unread.front();
    unread.pop_front();
    return value;
  }
  void write(const uint8_t *data, size_t size) {
    if (::write(1, data, size) < 0) exit(0);
  }
};
inline HostSerial Serial;

void setup();
void loop();
int main() {
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
  for (setup();;) loop();
}
