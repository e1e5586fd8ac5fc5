#pragma once
#include <Arduino.h>

struct SPISettings {
  SPISettings(uint32_t, int, int) {}
};

struct HostSpi {
  void begin() {}
  void beginTransaction(SPISettings) {}
  void transfer(uint8_t value) {
    registers.pop_front();
    registers.push_back(value);
  }
};
inline HostSpi SPI;
