from ecoaccel.hardware.drives.locate import blink


def make(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_an_enclosure_a_slot_and_neither(tmp_path):
    led = make(tmp_path / "class/block/sda/device/enclosure_device:Slot 3/locate")
    assert (blink("sda", True, tmp_path), led.read_text(), blink("sdb", True, tmp_path)) == (True, "1", False)

    controller = make(tmp_path / "devices/10000:01:00.0/nvme/nvme0/serial").parent
    (tmp_path / "class/nvme").mkdir()
    (tmp_path / "class/nvme/nvme0").symlink_to(controller)
    make(tmp_path / "bus/pci/slots/7/address", "10000:01:00\n")
    attention = make(tmp_path / "bus/pci/slots/7/attention")
    assert [(blink("nvme0", on, tmp_path), attention.read_text()) for on in (True, False)] == [
        (True, "7"),
        (True, "15"),
    ]
