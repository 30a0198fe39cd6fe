"""Made-up reports. The layouts follow the tools'; the cards and their faults are invented."""

import json

TEXT_HEAD = """
==============NVSMI LOG==============

Timestamp                                 : Mon Mar  2 10:00:00 2026
Driver Version                            : 550.90.07

Attached GPUs                             : {count}
"""
TEXT_GPU = """GPU 00000000:{bus}:00.0
    Product Name                          : NVIDIA A100-SXM4-80GB
    MIG Mode
        Current                           : Disabled
    Serial Number                         : 13200000000{bus}
    GPU UUID                              : GPU-11111111-2222-3333-4444-5555555555{bus}
    PCI
        Device Id                         : 0x20B210DE
    FB Memory Usage
        Total                             : 81920 MiB
    BAR1 Memory Usage
        Total                             : 131072 MiB
    ECC Errors
        Volatile
            DRAM Correctable              : 1
            DRAM Uncorrectable            : 0
        Aggregate
            SRAM Correctable              : 2
            SRAM Uncorrectable Parity     : 1
            SRAM Uncorrectable SEC-DED    : 0
            DRAM Correctable              : 1500
            DRAM Uncorrectable            : 3
    Remapped Rows
        Correctable Error                 : 4
        Uncorrectable Error               : {rows}
        Pending                           : No
        Remapping Failure Occurred        : {failure}
    Temperature
        GPU Current Temp                  : 33 C
        Memory Current Temp               : 41 C
    GPU Power Readings
        Power Draw                        : 61.50 W
    Processes                             : None

"""
# The layout of drivers up to 418: errors by bit count, and retired pages.
OLD_XML = """<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v10.dtd">
<nvidia_smi_log>
 <driver_version>418.67</driver_version>
 <attached_gpus>1</attached_gpus>
 <gpu id="0000:3B:00.0">
  <product_name>Tesla V100-SXM2-32GB</product_name>
  <serial>0323000000042</serial>
  <pci><pci_device_id>1DB510DE</pci_device_id></pci>
  <ecc_errors><aggregate>
   <single_bit><device_memory>70</device_memory><l2_cache>5</l2_cache><total>75</total></single_bit>
   <double_bit><device_memory>2</device_memory><total>2</total></double_bit>
  </aggregate></ecc_errors>
  <retired_pages>
   <multiple_single_bit_retirement><retired_count>{pages}</retired_count></multiple_single_bit_retirement>
   <double_bit_retirement><retired_count>2</retired_count></double_bit_retirement>
   <pending_retirement>No</pending_retirement>
  </retired_pages>
  <temperature><gpu_temp>36 C</gpu_temp></temperature>
 </gpu>
</nvidia_smi_log>
"""


def text_report(count=2, rows=2, failure="No"):
    gpus = (TEXT_GPU.format(bus=f"{0x1A + n:02X}", rows=rows, failure=failure) for n in range(count))
    return TEXT_HEAD.format(count=count) + "".join(gpus)


# Made up, in the spelling of ROCm 6.
ROCM_DIE = {
    "Device Name": "AMD INSTINCT MI250 (MCM) OAM AC MBA",
    "Device ID": "0x740c",
    "Serial Number": "PCB7",
    "Temperature (Sensor edge) (C)": "N/A",
    "Temperature (Sensor junction) (C)": "45.0",
    "Current Socket Graphics Package Power (W)": "91.0",
    "VRAM Total Memory (B)": "68702699520",
}
ROCM_REPORT = json.dumps(
    {f"card{n}": ROCM_DIE | {"PCI Bus": f"0000:C{n}:00.0", "Unique ID": f"0xab{n}"} for n in (1, 6)}, indent=1
)
