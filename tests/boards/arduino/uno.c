// An Arduino Uno in simavr, running the ELF file that is named. Its serial port is standard input
// and output. Behind its pins is a chain of 74HC595s, and what that does goes to standard error, a
// line an event, with the simulated time in microseconds.
#include <poll.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_spi.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TRIGGER, ENABLE, LATCH };  // Arduino's pins 8, 9 and 10 are these bits of port B

static avr_t *avr;
static uint8_t registers[REGISTERS];
static int serial_out, uart_full;

static void on_serial(avr_irq_t *irq, uint32_t value, void *unused) {
  uint8_t byte = value;
  if (write(serial_out, &byte, 1) < 0) exit(0);
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *full) { uart_full = full != NULL; }

static void on_spi(avr_irq_t *irq, uint32_t value, void *unused) {
  memmove(registers, registers + 1, REGISTERS - 1);
  registers[REGISTERS - 1] = value;
}

static void on_pin(avr_irq_t *irq, uint32_t level, void *unused) {
  unsigned long time_us = avr->cycle / (avr->frequency / 1000000);
  level &= 1;
  if (level == (irq->value & 1)) return;
  if (irq->irq == ENABLE && !level) fprintf(stderr, "enable %lu\n", time_us);
  if (irq->irq == TRIGGER && level) fprintf(stderr, "trigger %lu\n", time_us);
  if (irq->irq == LATCH && level) {
    fprintf(stderr, "latch %lu ", time_us);
    for (int i = 0; i < REGISTERS; i++) fprintf(stderr, "%02x", registers[i]);
    fprintf(stderr, "\n");
  }
}

static void watch(uint32_t device, int line, avr_irq_notify_t hook, void *argument) {
  avr_irq_register_notify(avr_io_getirq(avr, device, line), hook, argument);
}

int main(int argc, char **argv) {
  serial_out = dup(1);
  if (!freopen("/dev/null", "w", stdout)) return 1;  // simavr reports there
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
  memset(registers, 0x5C, REGISTERS);  // undefined at power-up

  static elf_firmware_t firmware;
  if (elf_read_firmware(argv[1], &firmware)) return 1;
  firmware.frequency = 16000000;
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);

  uint32_t uart = AVR_IOCTL_UART_GETIRQ('0'), no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  watch(uart, UART_IRQ_OUTPUT, on_serial, NULL);
  watch(uart, UART_IRQ_OUT_XON, on_flow, NULL);
  watch(uart, UART_IRQ_OUT_XOFF, on_flow, avr);
  watch(AVR_IOCTL_SPI_GETIRQ(0), SPI_IRQ_OUTPUT, on_spi, NULL);
  for (int pin = TRIGGER; pin <= LATCH; pin++) watch(AVR_IOCTL_IOPORT_GETIRQ('B'), pin, on_pin, NULL);

  struct pollfd input = {0, POLLIN, 0};
  for (;;) {
    for (int i = 0; i < 2000; i++) {
      if (avr_run(avr) >= cpu_Done) return 1;
    }
    // The UART takes the bytes from simavr's queue at the baud rate.
    for (uint8_t byte; !uart_full && poll(&input, 1, 0) > 0;) {
      if (read(0, &byte, 1) <= 0) return 0;
      avr_raise_irq(avr_io_getirq(avr, uart, UART_IRQ_INPUT), byte);
    }
  }
}
