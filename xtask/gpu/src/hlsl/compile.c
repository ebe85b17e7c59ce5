// compile.exe dxc|fxc [FILE ENTRY_POINT]...
//
// Compiles compute shaders with the flags that wgpu uses. For each it prints any errors, and then a form feed.

#include <d3dcompiler.h>
#include <stdio.h>
#include <stdlib.h>

// As much of DXC's interfaces as we call, since MinGW lacks their header. Each starts with the methods of IUnknown.
typedef struct {
    struct {
        void *unknown[3];
        HRESULT (*status)(void *self, HRESULT *status);
        void *result;
        HRESULT (*errors)(void *self, ID3DBlob **errors);
    } *methods;
} DxcResult;

typedef struct {
    const char *text;
    size_t length;
    UINT encoding;
} Source;

typedef struct {
    struct {
        void *unknown[3];
        HRESULT (*compile)(void *self, const Source *, LPCWSTR *flags, UINT32 count, void *includes, REFIID, DxcResult **);
    } *methods;
} Dxc;

static const GUID DXC_CLASS = {0x73E22D93, 0xE6CE, 0x47F3, {0xB5, 0xBF, 0xF0, 0x66, 0x4F, 0x39, 0xC1, 0xB0}};
static const GUID DXC_COMPILER_3 = {0x228B4687, 0x5A6A, 0x4730, {0x90, 0x0C, 0x97, 0x02, 0xB2, 0x20, 0x3F, 0x54}};
static const GUID DXC_RESULT = {0x58346CDA, 0xDDE7, 0x4497, {0x94, 0x61, 0x6F, 0x87, 0xAF, 0x5E, 0x06, 0x59}};

static void require(BOOL holds, const char *action) {
    if (!holds) {
        fprintf(stderr, "cannot %s\n", action);
        exit(1);
    }
}

static void *function_in(const char *library, const char *name) {
    HMODULE module = LoadLibraryA(library);
    require(module != NULL, "load the compiler");
    return GetProcAddress(module, name);
}

static Source read_source(LPCWSTR path) {
    FILE *file = _wfopen(path, L"rb");
    require(file != NULL && fseek(file, 0, SEEK_END) == 0, "open a shader");
    size_t length = ftell(file);
    char *text = malloc(length);
    rewind(file);
    require(fread(text, 1, length, file) == length && fclose(file) == 0, "read a shader");
    return (Source){text, length, CP_UTF8};
}

static HRESULT with_dxc(Source source, LPCWSTR entry_point, ID3DBlob **errors) {
    HRESULT (*create)(REFCLSID, REFIID, Dxc **) = function_in("dxcompiler.dll", "DxcCreateInstance");
    LPCWSTR flags[] = {L"-E", entry_point, L"-T", L"cs_6_4", L"-HV", L"2018", L"-no-warnings", L"-Ges"};
    Dxc *dxc;
    DxcResult *result;
    HRESULT status;
    require(SUCCEEDED(create(&DXC_CLASS, &DXC_COMPILER_3, &dxc)), "start DXC");
    require(SUCCEEDED(dxc->methods->compile(dxc, &source, flags, ARRAYSIZE(flags), NULL, &DXC_RESULT, &result)), "run DXC");
    result->methods->status(result, &status);
    result->methods->errors(result, errors);
    return status;
}

static HRESULT with_fxc(Source source, LPCWSTR entry_point, ID3DBlob **errors) {
    pD3DCompile compile = function_in("d3dcompiler_47.dll", "D3DCompile");
    char name[64];
    ID3DBlob *code;
    snprintf(name, sizeof name, "%ls", entry_point);
    return compile(source.text, source.length, "shader", NULL, NULL, name, "cs_5_1", D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, errors);
}

int wmain(int count, wchar_t **arguments) {
    for (int at = 2; at + 1 < count; at += 2) {
        ID3DBlob *errors = NULL;
        BOOL is_dxc = wcscmp(arguments[1], L"dxc") == 0;
        HRESULT status = (is_dxc ? with_dxc : with_fxc)(read_source(arguments[at]), arguments[at + 1], &errors);
        if (FAILED(status)) {
            printf("%#lx ", status);
            if (errors) printf("%.*s", (int)errors->lpVtbl->GetBufferSize(errors), (char *)errors->lpVtbl->GetBufferPointer(errors));
        }
        printf("\f");
    }
    return 0;
}
