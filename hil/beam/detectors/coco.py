"""Class names of the COCO data set, for pretrained models that carry none."""

_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,"
    "bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
_UNUSED_IDS = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}


def coco_names(class_count: int) -> dict[int, str]:
    """YOLO numbers the 80 classes in a row; DETR keeps the data set's 91 ids, gaps included."""
    if class_count not in (80, 91):
        return {}
    numbers = [n for n in range(class_count) if class_count == 80 or n not in _UNUSED_IDS]
    return dict(zip(numbers, _NAMES.split(","), strict=True))
