/* What the stand-in libraries share.
 *
 * A card is the file $STANDIN_CARDS/<PCI address>, with lines of "key value...". A missing key is
 * NOT_SUPPORTED. The value "!N" returns error N, "segfault" crashes and "hang" never returns.
 */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef const char *card;

static int text(card path, const char *key, char *out, unsigned size) {
    char line[256];
    int status = NOT_SUPPORTED;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) {
        char *value = strchr(line, ' ');
        *value++ = 0;
        value[strcspn(value, "\n")] = 0;
        if (strcmp(line, key)) continue;
        if (!strcmp(value, "segfault")) raise(SIGSEGV);
        while (!strcmp(value, "hang")) pause();
        status = *value == '!' ? atoi(value + 1) : 0;
        snprintf(out, size, "%s", value);
    }
    fclose(file);
    return status;
}

static int numbers(card path, const char *key, u64 out[4]) {
    char value[256];
    int status = text(path, key, value, sizeof value);
    if (!status) sscanf(value, "%llu %llu %llu %llu", out, out + 1, out + 2, out + 3);
    return status;
}

#define READ(...) \
    char key[64]; u64 n[4] = {0}; snprintf(key, sizeof key, __VA_ARGS__); \
    int status = numbers(c, key, n); if (status) return status

/* The cards whose files have the key. With no `out`, only their count. */
static int cards_with(const char *key, unsigned *count, card *out) {
    char pattern[4096], value[256];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*", getenv("STANDIN_CARDS"));
    glob(pattern, 0, NULL, &found);
    *count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!text(found.gl_pathv[i], key, value, sizeof value)) {
            if (out) out[*count] = found.gl_pathv[i];
            ++*count;
        }
    return 0;
}

static void address_of(card c, unsigned out[4]) {
    sscanf(strrchr(c, '/') + 1, "%x:%x:%x.%x", out, out + 1, out + 2, out + 3);
}
