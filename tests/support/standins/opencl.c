/* An OpenCL driver that is PoCL, but for saying that its devices are the cards whose files have the key OpenCL.
 *
 * With the key Rocm, a card gives its place as ROCm 5.7 does: in AMD's own way, and with no PCI domain.
 */
enum { NOT_SUPPORTED = 3 };
#include <dlfcn.h>
#include <sys/mman.h>

#include "cards.h"

enum { TYPE = 0x1000, UNITS = 0x1002, MEMORY = 0x101f, EXTENSIONS = 0x1030, UNIFIED = 0x1035, PCI_BUS_INFO = 0x410f };
enum { TOPOLOGY_AMD = 0x4037 };
/* Places in a driver's table of functions. */
enum { GET_DEVICE_IDS = 2, GET_DEVICE_INFO = 3 };
typedef int Function();

static Function *real_info;
static void *devices[16];
static card cards[16];

static void *from_pocl(const char *name) {
    void *(*lookup)(const char *) = dlsym(dlopen("libpocl.so.2", RTLD_NOW), "clGetExtensionFunctionAddress");
    return lookup(name);
}

static int answer(const void *value, size_t size, void *out, size_t *size_out) {
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return 0;
}

static int info(void *device, unsigned what, size_t room, void *out, size_t *size) {
    card c = NULL;
    for (int i = 0; i < 16; i++) if (devices[i] == device) c = cards[i];
    if (!c) return real_info(device, what, room, out, size);
    READ("OpenCL");
    u64 gpu = 4;
    unsigned place[4], one = 1, no = 0;
    address_of(c, place);
    struct { unsigned type; char unused[17], bus, device, function; } topology = {1, {0}, place[1], place[2], place[3]};
    const char *extension = text(c, "Rocm", key, sizeof key) ? "cl_khr_pci_bus_info" : "cl_amd_device_attribute_query";
    switch (what) {
    case TYPE: return answer(&gpu, 8, out, size);
    case UNITS: return answer(&one, 4, out, size);
    case MEMORY: return answer(n, 8, out, size);
    case EXTENSIONS: return answer(extension, strlen(extension) + 1, out, size);
    case UNIFIED: return answer(&no, 4, out, size);
    case PCI_BUS_INFO: return answer(place, sizeof place, out, size);
    case TOPOLOGY_AMD: return answer(&topology, sizeof topology, out, size);
    }
    return real_info(device, what, room, out, size);
}

int clIcdGetPlatformIDsKHR(unsigned room, Function ***platforms[], unsigned *count) {
    int status = ((Function *)from_pocl("clIcdGetPlatformIDsKHR"))(room, platforms, count);
    if (status || !platforms || real_info) return status;
    Function **table = *platforms[0];
    unsigned found;
    table[GET_DEVICE_IDS](platforms[0], 0xffffffffULL, 16, devices, NULL);
    cards_with("HasOpenCL", &found, cards);
    mprotect((void *)((u64)(table + GET_DEVICE_INFO) & ~4095ULL), 4096, PROT_READ | PROT_WRITE);
    real_info = table[GET_DEVICE_INFO];
    table[GET_DEVICE_INFO] = (Function *)info;
    return 0;
}

void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? from_pocl(name) : (void *)clIcdGetPlatformIDsKHR;
}
