// An example check: no line of the given files is longer than LIMIT bytes.
// Usage: long-lines LIMIT FILE...
#include <stdio.h>
#include <stdlib.h>

// Optional: without this import the module runs on any WASI runtime, but has no findings.
__attribute__((import_module("donegate"), import_name("note")))
void donegate_note(unsigned kind, const char *text, size_t length);
enum { FINDING = 2 };

// A finding is a path, a line number and a message, separated by NUL.
static void report(const char *path, long line, long length) {
    char text[4200];
    int size = snprintf(text, sizeof text, "%.4096s%c%ld%cthe line has %ld bytes", path, 0, line, 0, length);
    donegate_note(FINDING, text, (size_t)size);
}

int main(int argc, char **argv) {
    long limit = argc > 2 ? atol(argv[1]) : 0;
    if (limit <= 0) {
        fputs("usage: long-lines LIMIT FILE...\n", stderr);
        return 2;
    }
    long problems = 0;
    for (int arg = 2; arg < argc; arg++) {
        FILE *file = fopen(argv[arg], "r");
        long line = 1, length = 0;
        for (int byte = 0; file && byte != EOF;) {
            byte = getc(file);
            if (byte != '\n' && byte != EOF) {
                length++;
                continue;
            }
            if (length > limit) {
                report(argv[arg], line, length);
                problems++;
            }
            line++;
            length = 0;
        }
        if (!file || ferror(file)) {
            perror(argv[arg]);
            return 2;
        }
        fclose(file);
    }
    printf("%ld problems\n", problems);
    return problems > 0;
}
