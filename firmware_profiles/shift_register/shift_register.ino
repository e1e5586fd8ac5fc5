// Reference firmware for a surface driven by a chain of 74HC595 shift registers.
// `hil profile sketch PROFILE --out DIR` writes a copy with these values set for a profile.
//
// Request: A5 command sequence(2) length(2) payload crc(2)
// Reply:   5A status  sequence(2) length(2) payload crc(2)
// Numbers are little-endian. The CRC is CRC-16/CCITT-FALSE over all before it, high byte first.
// A reply repeats its request's sequence number. Its status is 0 for done, 1 for restarted, 2 for a
// bad checksum and 3 for a bad command. On starting, the board clears its outputs and sends status
// 1, and gives that status to everything until it gets HELLO. This is version 1 of the protocol.
//
// Command   Payload                              Reply
// 1 HELLO                                        Version(1), bytes in a pattern(2), entries(2), board(2)
// 2 SET     A pattern                            After the latch
// 3 CHECK   Anything                             At once
// 4 STORE   First entry(2), whole patterns       At once. Later entries are forgotten
// 5 STEP    Entries(2), settling(4), dwell(4)    After the last dwell; both times are in microseconds.
//                                                Any byte from the host ends it, with no reply
// 6 PULSE                                        After one trigger pulse. The outputs stay
// 7 LOAD    A pattern, or nothing to forget it   After shifting it in. The outputs stay
// 8 LATCH   Sequence of the last LOAD(2)         After the latch; status 3 if the registers hold another
//
// LOAD and LATCH send a pattern ahead. A board that answers LOAD with status 3 is sent each with SET.

#include <Arduino.h>
#include <SPI.h>

const uint16_t PATTERN_BYTES = 64;    // one for each register
const uint16_t TABLE_ENTRIES = 1024;  // takes PATTERN_BYTES of memory each
const uint32_t BAUD = 2000000;        // 250000 at most on an 8-bit AVR
const uint16_t BOARD_NUMBER = 0;      // stored with each run, to tell your boards apart
const uint8_t IDLE_BYTE = 0x00;       // what the registers hold after a restart

// MOSI goes to SER of the first register, and SCK to SRCLK of all.
const uint8_t LATCH_PIN = 10;   // RCLK
const uint8_t ENABLE_PIN = 9;   // /OE, with a pull-up, so that no diode conducts before setup()
const uint8_t TRIGGER_PIN = 8;  // to the analyser's trigger input; the rising edge counts

const uint8_t FIRMWARE_VERSION = 1;
const uint32_t FRAME_GAP_MS = 100;  // a frame that pauses for longer is dropped
const uint32_t PULSE_US = 2;

enum Command { CMD_HELLO = 1, CMD_SET, CMD_CHECK, CMD_STORE, CMD_STEP, CMD_PULSE, CMD_LOAD, CMD_LATCH };
enum Status { REPLY_OK, REPLY_RESTARTED, REPLY_BAD_CHECKSUM, REPLY_BAD_COMMAND };

uint8_t table[(uint32_t)(TABLE_ENTRIES ? TABLE_ENTRIES : 1) * PATTERN_BYTES];
uint8_t payload[PATTERN_BYTES > 10 ? PATTERN_BYTES : 10];
uint16_t stored;      // entries of the table that arrived intact
bool greeted;         // false after a restart, which is how the host learns of one
int32_t loaded = -1;  // the number of the LOAD whose pattern waits in the registers
uint16_t crc;
bool stalled;

void addToCrc(uint8_t value) {
  uint8_t x = (crc >> 8) ^ value;
  x ^= x >> 4;
  crc = (crc << 8) ^ ((uint16_t)x << 12) ^ ((uint16_t)x << 5) ^ x;
}

uint8_t receiveByte() {
  if (!stalled && !Serial.available()) {
    for (uint32_t began = millis(); !stalled && !Serial.available();) {
      stalled = millis() - began > FRAME_GAP_MS;
    }
  }
  if (stalled) return 0;
  uint8_t value = Serial.read();
  addToCrc(value);
  return value;
}

uint16_t receiveWord() {
  uint16_t low = receiveByte();
  return low | (uint16_t)receiveByte() << 8;
}

uint32_t numberAt(uint8_t offset, uint8_t size) {
  uint32_t value = 0;
  while (size--) value = value << 8 | payload[offset + size];
  return value;
}

void reply(uint8_t status, uint16_t sequence, const uint8_t *data, uint8_t length) {
  uint8_t frame[16] = {0x5A, status, lowByte(sequence), highByte(sequence), length, 0};
  uint8_t size = 6;
  while (length--) frame[size++] = *data++;
  crc = 0xFFFF;
  for (uint8_t i = 0; i < size; i++) addToCrc(frame[i]);
  frame[size++] = highByte(crc);
  frame[size++] = lowByte(crc);
  Serial.write(frame, size);
  Serial.flush();
}

// The first byte ends up in the last register of the chain.
void shiftPattern(const uint8_t *pattern) {
  loaded = -1;
  for (uint16_t i = 0; i < PATTERN_BYTES; i++) SPI.transfer(pattern[i]);
}

// Counts whole ticks, so the wait is never short.
void waitSince(uint32_t began, uint32_t duration_us) {
  while (duration_us && (uint32_t)(micros() - began) <= duration_us) {
  }
}

void pulse(uint8_t pin, uint32_t duration_us) {
  digitalWrite(pin, HIGH);
  waitSince(micros(), duration_us);
  digitalWrite(pin, LOW);
}

// Returns false if the host spoke meanwhile, as it does when it has given up or started anew.
bool stepTable(uint16_t count, uint32_t settling_us, uint32_t dwell_us) {
  shiftPattern(table);
  for (uint16_t entry = 0; entry < count; entry++) {
    if (Serial.available()) return false;
    pulse(LATCH_PIN, 0);
    waitSince(micros(), settling_us);
    pulse(TRIGGER_PIN, PULSE_US);
    uint32_t began = micros();
    // The next entry waits in the registers, whose outputs stay as they are until the latch.
    if (entry + 1 < count) shiftPattern(table + (uint32_t)(entry + 1) * PATTERN_BYTES);
    waitSince(began, dwell_us);
  }
  return true;
}

// Entries go straight into the table. Returns where they end, or 0 if they have no place there.
uint16_t receiveEntries(uint16_t length) {
  uint16_t first = receiveWord();
  uint32_t end = (uint32_t)first + length / PATTERN_BYTES;
  bool fits = length % PATTERN_BYTES == 0 && first <= stored && end <= TABLE_ENTRIES;
  if (fits) stored = first;
  for (uint16_t i = 0; i < length; i++) {
    uint8_t value = receiveByte();
    if (fits) table[(uint32_t)first * PATTERN_BYTES + i] = value;
  }
  return fits ? end : 0;
}

void setup() {
  digitalWrite(ENABLE_PIN, HIGH);
  pinMode(ENABLE_PIN, OUTPUT);
  pinMode(LATCH_PIN, OUTPUT);
  pinMode(TRIGGER_PIN, OUTPUT);
  SPI.begin();
  SPI.beginTransaction(SPISettings(8000000, MSBFIRST, SPI_MODE0));
  for (uint16_t i = 0; i < PATTERN_BYTES; i++) SPI.transfer(IDLE_BYTE);
  pulse(LATCH_PIN, 0);
  digitalWrite(ENABLE_PIN, LOW);
  Serial.begin(BAUD);
  reply(REPLY_RESTARTED, 0, NULL, 0);
}

void loop() {
  stalled = false;
  crc = 0xFFFF;
  if (!Serial.available() || receiveByte() != 0xA5) return;
  uint8_t command = receiveByte();
  uint16_t sequence = receiveWord(), length = receiveWord(), end = 0;
  if (command == CMD_STORE && length > 2) {
    end = receiveEntries(length - 2);
  } else {
    for (uint16_t i = 0; i < length; i++) {
      uint8_t value = receiveByte();
      if (i < sizeof payload) payload[i] = value;
    }
  }
  receiveWord();  // with its own CRC added, the CRC of a sound frame is 0
  if (stalled) return;

  uint8_t status = REPLY_OK;
  if (crc) {
    status = REPLY_BAD_CHECKSUM;
  } else if (command == CMD_HELLO && length == 0) {
    const uint8_t greeting[] = {FIRMWARE_VERSION,
                                lowByte(PATTERN_BYTES), highByte(PATTERN_BYTES),
                                lowByte(TABLE_ENTRIES), highByte(TABLE_ENTRIES),
                                lowByte(BOARD_NUMBER),  highByte(BOARD_NUMBER)};
    greeted = true;
    reply(REPLY_OK, sequence, greeting, sizeof greeting);
    return;
  } else if (!greeted) {
    status = REPLY_RESTARTED;
  } else if (command == CMD_SET && length == PATTERN_BYTES) {
    shiftPattern(payload);
    pulse(LATCH_PIN, 0);
  } else if (command == CMD_LOAD && length == PATTERN_BYTES) {
    shiftPattern(payload);
    loaded = sequence;
  } else if (command == CMD_LOAD && length == 0) {
    loaded = -1;
  } else if (command == CMD_LATCH && length == 2 && (int32_t)numberAt(0, 2) == loaded) {
    pulse(LATCH_PIN, 0);
  } else if (command == CMD_STORE && end) {
    stored = end;
  } else if (command == CMD_STEP && length == 10 && numberAt(0, 2) - 1 < stored) {
    if (!stepTable(numberAt(0, 2), numberAt(2, 4), numberAt(6, 4))) return;
  } else if (command == CMD_PULSE) {
    pulse(TRIGGER_PIN, PULSE_US);
  } else if (command != CMD_CHECK) {
    status = REPLY_BAD_COMMAND;
  }
  reply(status, sequence, NULL, 0);
}
