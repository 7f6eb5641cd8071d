// A libcuda that passes everything on to the real one, and breaks a real GPU's results on purpose.
// The test builds it. gpulaunch itself has no way to do this.
//
// FAULTY_PTX=FILE      loads this in place of the module that has the same first line.
// FAULTY_WORD_LOG=FILE flips a bit of a word that the memory test has written, and notes its
// address.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long Pointer;
int cuCtxSynchronize(void);
int cuMemcpyDtoH_v2(void* to, Pointer from, size_t bytes);
int cuMemcpyHtoD_v2(Pointer to, const void* from, size_t bytes);

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static void* check_kernel;

int cuModuleLoadData(void* module, const char* image) {
  static char text[1 << 20];
  FILE* file = getenv("FAULTY_PTX") ? fopen(getenv("FAULTY_PTX"), "r") : NULL;
  if (file && fread(text, 1, sizeof text - 1, file) && !strncmp(text, image, strcspn(text, "\n"))) {
    image = text;
  }
  if (file) fclose(file);
  return REAL(cuModuleLoadData)(module, image);
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  const int result = REAL(cuModuleGetFunction)(function, module, name);
  if (!strcmp(name, "memory_check")) check_kernel = *function;
  return result;
}

int cuLaunchKernel(void* function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream,
                   void** arguments, void** extra) {
  static int launches;
  if (function == check_kernel && getenv("FAULTY_WORD_LOG") && ++launches == 3) {
    const Pointer address = *(Pointer*)arguments[0] + 8 * 1234567;
    Pointer word = 0;
    cuCtxSynchronize();
    cuMemcpyDtoH_v2(&word, address, sizeof word);
    word ^= 1ULL << 37;
    cuMemcpyHtoD_v2(address, &word, sizeof word);
    cuCtxSynchronize();
    FILE* log = fopen(getenv("FAULTY_WORD_LOG"), "w");
    fprintf(log, "%#llx", address);
    fclose(log);
  }
  return REAL(cuLaunchKernel)(function, x, y, z, block_x, block_y, block_z, shared, stream,
                              arguments, extra);
}
