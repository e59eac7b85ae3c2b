/* What NVTX loads in the place of Nsight. It prints each range of a domain. */
#define NVTX_NO_IMPL
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxDomainHandle_t Create(const char* name) { return (nvtxDomainHandle_t)name; }

static int Push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  return printf("<%s: %s of %" PRIu64 " bytes", (const char*)domain, event->message.ascii, event->payload.ullValue);
}

static int Pop(nvtxDomainHandle_t domain) { return printf(" in %s>\n", (const char*)domain); }

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks* callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table = NULL;
  unsigned size = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)Create;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)Push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)Pop;
  return 1;
}
