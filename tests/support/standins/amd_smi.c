/* A stand-in for libamd_smi.so, for the real pyrsmi to load. Every card is on one socket. */
enum { NOT_SUPPORTED = 2, NOT_FOUND = 31 };
#include <sys/mman.h>

#include "cards.h"

static card cards[64];
static unsigned count;

/* A handle is a pointer, and need not fit in 32 bits. */
int amdsmi_init(u64 flags) {
    cards_with("AmdSmi", &count, cards);
    for (unsigned i = 0; i < count; i++)
        cards[i] = strcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), cards[i]);
    return 0;
}

int amdsmi_status_code_to_string(int status, const char **out) { *out = "stand-in error"; return 0; }
int amdsmi_get_socket_handles(unsigned *sockets, void **out) { *sockets = 1; if (out) *out = cards; return 0; }

/* The real one takes four arguments, and pyrsmi gives it three. */
int amdsmi_get_processor_handles_by_type(void) { return raise(SIGSEGV); }

int amdsmi_get_processor_handles(void *socket, unsigned *found, card *out) {
    *found = count;
    if (out) memcpy(out, cards, count * sizeof *cards);
    return 0;
}

static int is_known(card c) {
    for (unsigned i = 0; i < count; i++)
        if (cards[i] == c) return 1;
    return 0;
}

int amdsmi_get_gpu_device_bdf(card c, u64 *out) {
    unsigned a[4];
    if (!is_known(c)) return NOT_FOUND;
    address_of(c, a);
    *out = (u64)a[0] << 16 | a[1] << 8 | a[2] << 3 | a[3];
    return 0;
}

int amdsmi_topo_get_link_type(card c, card to, u64 *hops, int *type) {
    if (!is_known(c) || !is_known(to)) return NOT_FOUND;
    READ("LinkType");
    *hops = 1, *type = n[0];
    return 0;
}

int rsmi_dev_compute_partition_get(unsigned index, char *out, unsigned size) { return text(cards[index], "Partition", out, size); }
int rsmi_dev_memory_partition_get(unsigned index, char *out, unsigned size) { return NOT_SUPPORTED; }
