/* A stand-in for libze_loader.so.1, for the real pyzes to load. A card has one of each part. */
enum { NOT_SUPPORTED = 0x78000003 };
#include "cards.h"

#define HEAD int stype; void *next
#define PART(name) int zesDeviceEnum##name(card c, unsigned *count, card *out) { *count = 1; if (out) *out = c; return 0; }
#define TYPE(number) if (out->stype != number) return 0x78000004

PART(MemoryModules) PART(PowerDomains) PART(FrequencyDomains) PART(TemperatureSensors)

int zesInit(int flags) { return 0; }
int zesDriverGet(unsigned *count, card *out) { *count = 1; if (out) *out = "driver"; return 0; }
int zesDeviceGet(card driver, unsigned *count, card *out) { return cards_with("LevelZero", count, out); }

int zesDevicePciGetProperties(card c, struct { HEAD; unsigned address[4]; } *out) {
    TYPE(2);
    READ("Pci");
    address_of(c, out->address);
    return 0;
}

int zesDeviceGetProperties(card c, struct { HEAD; char core[368]; unsigned tiles; char serial[64], board[64]; } *out) {
    TYPE(1);
    strcpy(out->board, "unknown");
    return text(c, "Serial", out->serial, 64);
}

int zesDeviceGetEccState(card c, struct { HEAD; int now; } *out) { TYPE(0x26); out->now = 1; return 0; }
int zesTemperatureGetProperties(card c, struct { HEAD; int type; } *out) { TYPE(0x14); out->type = 1; return 0; }
int zesTemperatureGetState(card c, double *out) { READ("Temperature"); *out = n[0]; return 0; }
int zesPowerGetProperties(card c, struct { HEAD; char on_tile; } *out) { TYPE(0xd); return 0; }
int zesPowerGetEnergyCounter(card c, u64 *out) { static u64 microjoules; *out = microjoules += 5000000; return 0; }

int zesMemoryGetState(card c, struct { HEAD; int health; u64 free, size; } *out) {
    TYPE(0x1e);
    READ("Memory");
    out->size = n[0], out->health = n[1];
    return 0;
}

int zesFrequencyGetProperties(card c, struct { HEAD; int type; char on_tile; unsigned tile; char flags[2]; double min, max; } *out) {
    TYPE(9);
    out->max = 1550;
    return 0;
}

int zesFrequencyGetState(card c, struct { HEAD; double volts, request, tdp, efficient, actual; unsigned reasons; } *out) {
    TYPE(0x1b);
    out->volts = -1, out->actual = 1550, out->reasons = 1;
    return 0;
}

struct errors { card c; int type; };

int zesDeviceEnumRasErrorSets(card c, unsigned *count, struct errors **out) {
    static struct errors sets[2];
    *count = 2;
    for (int type = 0; out && type < 2; type++) sets[type] = (struct errors){c, type}, out[type] = sets + type;
    return 0;
}

int zesRasGetProperties(struct errors *set, struct { HEAD; int type; } *out) { TYPE(0xf); out->type = set->type; return 0; }

int zesRasGetState(struct errors *set, char clear, struct { HEAD; u64 category[7]; } *out) {
    card c = set->c;
    TYPE(0x22);
    if (clear) abort();
    READ("Ras.%d", set->type);
    /* Resets, which are no errors of the hardware; then cache errors. */
    out->category[0] = 9, out->category[5] = n[0];
    return 0;
}
