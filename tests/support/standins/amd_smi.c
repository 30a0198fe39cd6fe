/* A stand-in for libamd_smi.so, for the real pyrsmi to load. Every card is on one socket. */
enum { NOT_SUPPORTED = 2 };
#include "cards.h"

static card cards[64];
static unsigned count;

int amdsmi_init(u64 flags) { return cards_with("AmdSmi", &count, cards); }
int amdsmi_status_code_to_string(int status, const char **out) { *out = "stand-in error"; return 0; }
int amdsmi_get_socket_handles(unsigned *sockets, void **out) { *sockets = 1; if (out) *out = cards; return 0; }

/* The real one takes four arguments, and pyrsmi gives it three. */
int amdsmi_get_processor_handles_by_type(void) { return raise(SIGSEGV); }

int amdsmi_get_processor_handles(void *socket, unsigned *found, card *out) {
    *found = count;
    if (out) memcpy(out, cards, count * sizeof *cards);
    return 0;
}

/* pyrsmi passes a handle as an int, so only its low half arrives. */
static card whole(unsigned half) {
    for (unsigned i = 0; i < count; i++)
        if ((unsigned)(u64)cards[i] == half) return cards[i];
    abort();
}

int amdsmi_get_gpu_device_bdf(unsigned handle, u64 *out) {
    unsigned a[4];
    address_of(whole(handle), a);
    *out = (u64)a[0] << 16 | a[1] << 8 | a[2] << 3 | a[3];
    return 0;
}

int amdsmi_topo_get_link_type(unsigned from, unsigned to, u64 *hops, int *type) {
    card c = whole(from);
    READ("LinkType");
    *hops = 1, *type = n[0];
    return 0;
}

int rsmi_dev_compute_partition_get(unsigned index, char *out, unsigned size) { return text(cards[index], "Partition", out, size); }
int rsmi_dev_memory_partition_get(unsigned index, char *out, unsigned size) { return NOT_SUPPORTED; }
